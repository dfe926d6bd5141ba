#include "runtime/load/network.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "graph/ports.hpp"
#include "os/float_mode.hpp"
#include "os/pages.hpp"
#include "passes/passes.hpp"
#include "runtime/load/partition.hpp"
#include "runtime/load/weight_store.hpp"
#include "runtime/signature.hpp"
#include "sparse/ports.hpp"

namespace plait {
namespace {

/// Checks a shape from the load options against the input's own, which takes its rank.
Dims& MatchDims(TensorInfo& input, const Shape& shape, bool is_bound) {
  const ValueType declared = input.type;
  Dims& dims = input.type.dims ? *input.type.dims : input.type.dims.emplace(shape.Rank(), Dim::Dynamic());
  bool fits = dims.size() == shape.Rank();
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    const bool agrees =
        !dims[axis].IsKnown() || (is_bound ? shape[axis] >= dims[axis].Size() : dims[axis] == shape[axis]);
    fits = shape[axis] == kDynamic || (shape[axis] >= 0 && agrees);
  }
  if (!fits) {
    Fail(ErrorCode::kInvalidArgument, "input {} is {}, so its {} shape cannot be {}", Quote(input.name),
         ToString(declared), is_bound ? "largest" : "fixed", ToString(shape));
  }
  return dims;
}

void ApplyShapes(std::vector<TensorInfo>& inputs, const LoadOptions& options) {
  const PortIndex index(inputs, "input");
  const InputShapes fixed_shapes = SpellOutMatrices(inputs, options.fixed_shapes, /*needs_sizes=*/false);
  for (size_t i = 0; i < fixed_shapes.size(); ++i) {
    const InputShape& fixed = fixed_shapes[i];
    Dims& dims = MatchDims(inputs[index.Find(fixed.name, i)], fixed.shape, /*is_bound=*/false);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      dims[axis] = fixed.shape[axis] != kDynamic ? fixed.shape[axis] : dims[axis];
    }
  }
  const InputShapes max_shapes = SpellOutMatrices(inputs, options.max_shapes, /*needs_sizes=*/false);
  for (size_t i = 0; i < max_shapes.size(); ++i) {
    const InputShape& largest = max_shapes[i];
    TensorInfo& input = inputs[index.Find(largest.name, i)];
    const Dims& dims = MatchDims(input, largest.shape, /*is_bound=*/true);
    Shape& bound = input.max_shape.emplace(largest.shape);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      bound[axis] = dims[axis].IsKnown() ? dims[axis].Size() : bound[axis];
    }
  }
}

BackendList ChooseBackends(const Environment& environment, const std::vector<BackendId>& wanted,
                           std::map<BackendId, std::string>& passed_over) {
  BackendList chosen;
  ErrorCode code = ErrorCode::kInvalidArgument;
  for (const BackendId& id : wanted) {
    try {
      std::shared_ptr<const IBackend> backend = environment.backends->Find(id);
      if (std::ranges::count(chosen, backend) == 0) {
        chosen.push_back(std::move(backend));
      }
    } catch (const Error& error) {
      // A mistake in the options is not the machine's fault, and must not go unnoticed.
      if (error.Code() == ErrorCode::kInvalidArgument) {
        Rethrow(error, Format("backend {}", Quote(id)));
      }
      passed_over[id] = error.what();
      code = environment.backends->Knows(id) ? error.Code() : code;
    }
  }
  const auto explain = [](const auto& entry) {
    return Format("backend {} is not available: {}", Quote(entry.first), entry.second);
  };
  if (chosen.empty()) {
    Fail(code, "{}", wanted.empty() ? "the list of backends is empty" : Join(passed_over, explain, "; "));
  }
  for (const auto& entry : passed_over) {
    environment.Report(explain(entry) + "; it is passed over");
  }
  return chosen;
}

/// Null for the caller's thread alone.
std::shared_ptr<IExecutor> ChooseExecutor(const Environment& environment, const LoadOptions& options) {
  if (options.threads == 1) {
    return options.executor;
  }
  if (options.executor != nullptr) {
    Fail(ErrorCode::kInvalidArgument, "threads is {}, but an executor says for itself how many it has",
         options.threads);
  }
  const size_t cpus = UsableCpus();
  const size_t threads = options.threads == 0 ? cpus : std::min(options.threads, cpus);
  if (threads < options.threads) {
    environment.Report(
        Format("{} threads were asked for, but only {} can run at once here", options.threads, cpus));
  }
  return threads > 1 ? environment.workers->MakeExecutor(threads, cpus) : nullptr;
}

/// For a workload that is made only to see whether it can be.
class DiscardedWeights final : public ILoadContext {
 public:
  const void* Pack(const void* /*constant*/, std::string_view /*form*/, size_t /*bytes*/,
                   const std::function<void(void*)>& /*fill*/) override {
    return nullptr;
  }
  bool IsTrial() const override { return true; }
};

bool Takes(const IBackend& backend, const NodeInfo& node) {
  DiscardedWeights weights;
  return backend.CreateWorkload(node, weights) != nullptr;
}

/// The half-precision floats of which the first backend cannot multiply matrices.
std::vector<DataType> TypesToWiden(const IBackend& backend) {
  std::vector<DataType> types = {DataType::kFloat16, DataType::kBFloat16};
  const Attributes attributes = CompleteAttributes(GetOp("MatMul"), {});
  std::erase_if(types, [&](DataType type) {
    const ValueType matrix{type, Dims{Dim::Dynamic(), Dim::Dynamic()}};
    const std::array<Operand, 2> inputs = {{{&matrix}, {&matrix}}};
    return Takes(backend, {"MatMul", attributes, inputs, {&matrix, 1}});
  });
  return types;
}

std::optional<DataType> TypeToNarrowTo(Precision precision, std::span<const DataType> widened_types) {
  const bool is_narrow = precision == Precision::kFloat16 || precision == Precision::kBFloat16;
  const DataType type = precision == Precision::kFloat16 ? DataType::kFloat16 : DataType::kBFloat16;
  return is_narrow && std::ranges::count(widened_types, type) == 0 ? std::optional(type) : std::nullopt;
}

void KeepFirstState(const ModelData& model, LoadedNetwork& network, LoadRoom& room) {
  network.info.state = DescribeState(model);
  WeightStore store(network, *network.accounts[kHostSpace], room);
  for (const Port& port : std::span(model.inputs).last(network.info.state.size())) {
    network.first_state.push_back(store.Keep(port.initial.value()));
  }
}

/// Calls `action`, and puts the model's name before its error.
template <class Action>
void Naming(const ModelData& model, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    Rethrow(error, model.name);
  }
}

}  // namespace

std::optional<SpaceId> LoadedNetwork::SpaceOf(const Account& account) const {
  const auto found = std::ranges::find(accounts, &account);
  return found != accounts.end() ? std::optional(static_cast<SpaceId>(found - accounts.begin()))
                                 : std::nullopt;
}

void LoadedNetwork::TouchWeights() const {
  for (const Buffer& buffer : weights) {
    if (buffer.GetAccount() == accounts[kHostSpace]) {
      os::TouchForReading({buffer.Data(), buffer.Bytes()});
    }
  }
  os::TouchForReading(cached_weights.Span());
}

std::shared_ptr<const LoadedNetwork> Load(ModelData model, const LoadOptions& options, LoadRoom& room) {
  const os::FloatModeScope float_mode;
  auto network = std::make_shared<LoadedNetwork>();
  network->environment = room.GetEnvironment();
  network->executor = ChooseExecutor(*network->environment, options);
  network->info.threads = network->program.workers =
      network->executor != nullptr ? std::max<size_t>(network->executor->Workers(), 1) : 1;
  network->identity = model.identity;
  network->name = model.name;
  network->program.custom_ops = model.custom_ops;
  network->program.limits = model.limits = options.limits;
  network->precision = options.precision;
  network->info.metadata = model.metadata;

  BackendList backends;
  std::vector<TensorInfo>& inputs = network->info.inputs;
  Naming(model, [&] {
    backends = ChooseBackends(*network->environment, options.backends, network->info.passed_over);
    inputs = DescribeInputs(model);
    ApplyShapes(inputs, options);
  });
  for (size_t i = 0; i < inputs.size(); ++i) {
    model.graph.values[model.graph.inputs[i]].type = inputs[i].type;
  }
  const std::vector<DataType> widened_types = TypesToWiden(*backends.front());
  // As the oracle, ref runs each operator by itself.
  const std::shared_ptr<const IBackend>& reference = network->environment->backends->Reference();
  const auto takes = [&](const NodeInfo& node) { return Takes(*backends.front(), node); };
  RunPasses(model, {.folder = *reference,
                    .disabled = options.disabled_passes,
                    .print_after = options.print_after,
                    .print = network->environment->diagnostics,
                    .widened_types = widened_types,
                    .bytes = room.Source(),
                    .takes = backends.front() != reference ? TakesNode(takes) : nullptr,
                    .narrowed_type = TypeToNarrowTo(options.precision, widened_types),
                    .sparse_weights = options.sparse_weights,
                    .estimate = std::bind_front(&IBackend::EstimateCost, backends.front()),
                    .works_on_host = backends.front()->Memory() == nullptr});
  Naming(model, [&] {
    network->info.outputs = DescribeOutputs(model);
    Partition(model.graph, backends, options.allow_fallback, *network, room);
    KeepFirstState(model, *network, room);
  });
  if (const WeightCache* cache = room.Cache()) {
    cache->Save();
  }
  return network;
}

}  // namespace plait
