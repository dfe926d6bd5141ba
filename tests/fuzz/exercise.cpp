#include "fuzz/exercise.hpp"

#include <algorithm>
#include <new>
#include <vector>

#include <plait/runtime.hpp>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "fuzz/target.hpp"

namespace plait::fuzz {
namespace {

// So small that the slowest node that passes them ends in seconds, even under the sanitizers.
constexpr Limits kLimits{.nodes = 2000,
                         .tensor_bytes = 32 << 10,
                         .reading_bytes = 1 << 20,
                         .function_bytes = 1 << 20,
                         .folding_steps = 1 << 18};
constexpr size_t kBudget = 64 << 20;
constexpr auto kRunTime = std::chrono::milliseconds(20);

class FromHeap final : public Allocator {
 public:
  void* Allocate(IMemorySpace& /*space*/, size_t bytes, MemoryUse /*use*/) noexcept override {
    return operator new (bytes, std::align_val_t{kMemoryAlignment}, std::nothrow);
  }
  void Free(IMemorySpace& /*space*/, void* address, size_t /*bytes*/, MemoryUse /*use*/) noexcept override {
    operator delete (address, std::align_val_t{kMemoryAlignment});
  }
};

/// For each input: a byte for its rank and for each size that the model leaves open, and then its elements,
/// unless they are many floats. collect_seeds.py writes the same.
class Feed {
 public:
  explicit Feed(std::string_view file) {
    if (const size_t mark = file.rfind(kFeedMark); mark != file.npos) {
      rest_ = file.substr(mark + kFeedMark.size());
    }
  }

  Tensor Next(const TensorInfo& input) {
    const Dims dims = input.type.dims ? *input.type.dims : Dims(NextByte() % (kMaxRank + 1), Dim::Dynamic());
    Shape shape;
    for (const Dim dim : dims) {
      shape.Append(dim.IsKnown() ? dim.Size() : NextByte());
    }
    const DataType type = input.type.element;
    if (ByteSize(type, shape) > kLimits.tensor_bytes) {
      Fail(ErrorCode::kInvalidArgument, "the input is too large");
    }
    Tensor tensor(input.name, type, shape);
    constexpr int64_t kMostFloats = 16;
    if ((!IsFloat(type) || shape.Elements() <= kMostFloats) && tensor.Bytes() <= rest_.size()) {
      auto* bytes = static_cast<uint8_t*>(tensor.Data());
      std::generate_n(bytes, tensor.Bytes(),
                      [&] { return type == DataType::kBool ? NextByte() % 2 : NextByte(); });
      return tensor;
    }
    for (int64_t i = 0; i < shape.Elements(); ++i) {
      StoreFloat(type, tensor.Data(), i,
                 IsFloat(type) ? static_cast<double>(i * 7 % 11 - 5) / 4 : static_cast<double>(i % 2));
    }
    return tensor;
  }

 private:
  uint8_t NextByte() {
    if (rest_.empty()) {
      return 2;
    }
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return byte;
  }

  std::string_view rest_;
};

/// The file's length picks the way, so that most changes to a file keep it and some do not.
LoadOptions OptionsFor(size_t length) {
  LoadOptions options{.limits = kLimits};
  switch (length % 8) {
    case 0:
      options.backends = {"ref"};
      [[fallthrough]];
    case 1:
      options.disabled_passes = {"all"};
      break;
    case 2:
      options.sparse_weights = SparseWeights::kAlways;
      break;
    default:
      break;
  }
  return options;
}

void Run(IRuntime& runtime, NetworkId id, std::string_view file) {
  const NetworkInfo info = runtime.GetNetworkInfo(id);
  Feed feed(file);
  std::vector<Tensor> inputs;
  std::vector<TensorView> views;
  inputs.reserve(info.inputs.size());
  views.reserve(info.inputs.size());
  for (const TensorInfo& input : info.inputs) {
    views.push_back(inputs.emplace_back(feed.Next(input)).View());
  }
  const std::vector<Tensor> outputs =
      runtime.Execute(*runtime.CreateWorkingMemHandle(id), views, {.deadline = Clock::now() + kRunTime});
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ValueType& promised = info.outputs.at(index).type;
    const ValueType given = ValueType::Of(outputs[index].Type(), outputs[index].GetShape());
    const auto agrees = [](Dim said, Dim came) { return !said.IsKnown() || said == came; };
    if (promised.element != given.element ||
        (promised.dims && !std::ranges::equal(*promised.dims, given.dims.value(), agrees))) {
      Report(Format("output {} is {}, and was said to be {}", index, ToString(given), ToString(promised)));
    }
  }
}

}  // namespace

std::shared_ptr<Allocator> HeapAllocator() {
  return std::make_shared<FromHeap>();
}

void Exercise(const std::string& file) {
  const std::unique_ptr<IRuntime> runtime =
      IRuntime::Create({.allocator = HeapAllocator(), .budgets = {{"cpu", kBudget}}, .memory_timeout = {}});
  Succeeds([&] {
    Run(*runtime, runtime->LoadNetwork(std::as_bytes(std::span(file)), OptionsFor(file.size())), file);
  });
}

}  // namespace plait::fuzz
