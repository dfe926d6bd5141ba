/// Loading, describing and converting.
#include "bindings/c/arguments.hpp"
#include "bindings/c/status.hpp"
#include "bindings/c/tensors.hpp"

using namespace plait;
using namespace plait::c;

namespace {

static_assert(AreAlike(PLAIT_PRECISION_TENSOR_FLOAT32, Precision::kTensorFloat32) &&
              AreAlike(PLAIT_PRECISION_FLOAT16, Precision::kFloat16) &&
              AreAlike(PLAIT_PRECISION_BFLOAT16, Precision::kBFloat16) &&
              AreAlike(PLAIT_SPARSE_WEIGHTS_NEVER, SparseWeights::kNever) &&
              AreAlike(PLAIT_SPARSE_WEIGHTS_ALWAYS, SparseWeights::kAlways) &&
              AreAlike(PLAIT_ROLE_COO_VALUES, PortRole::kCooValues) &&
              AreAlike(PLAIT_ROLE_SPARSE_EXTENT, PortRole::kSparseExtent));

constexpr plait_shape kUnknownShape{.rank = PLAIT_DYNAMIC};

Limits ToLimits(const plait_limits* limits) {
  static_assert(sizeof(plait_limits) == sizeof(size_t) + sizeof(Limits), "C must have every limit");
  const plait_limits given = Versioned(limits, "plait_limits");
  constexpr Limits kUsual;
  const auto choose = [](size_t value, size_t usual) {
    return value == 0 ? usual : value == PLAIT_LIMIT_ZERO ? 0 : value;
  };
  return {.rank = choose(given.rank, kUsual.rank),
          .nodes = choose(given.nodes, kUsual.nodes),
          .nesting = choose(given.nesting, kUsual.nesting),
          .tensor_bytes = choose(given.tensor_bytes, kUsual.tensor_bytes),
          .reading_bytes = choose(given.reading_bytes, kUsual.reading_bytes),
          .function_bytes = choose(given.function_bytes, kUsual.function_bytes),
          .folding_steps = choose(given.folding_steps, kUsual.folding_steps)};
}

LoadOptions ToLoadOptions(const plait_load_options* options) {
  const plait_load_options given = Versioned(options, "plait_load_options");
  LoadOptions converted;
  if (given.backend_count > 0) {
    converted.backends.clear();
  }
  for (const char* backend : Array(given.backends, given.backend_count, "backends")) {
    converted.backends.emplace_back(RequiredText(backend, "one of backends"));
  }
  converted.allow_fallback = given.forbid_fallback == 0;
  converted.precision = ToEnum(given.precision, Precision::kBFloat16, "precision");
  converted.sparse_weights = ToEnum(given.sparse_weights, SparseWeights::kAlways, "sparse_weights");
  converted.cache_weights = given.cache_weights != 0;
  converted.signature = Text(given.signature);
  converted.limits = ToLimits(given.limits);
  converted.fixed_shapes = ToInputShapes(given.fixed_shapes, given.fixed_shape_count, "fixed_shapes");
  converted.max_shapes = ToInputShapes(given.max_shapes, given.max_shape_count, "max_shapes");
  converted.threads = given.threads == PLAIT_ALL_CPUS ? 0 : std::max<size_t>(given.threads, 1);
  converted.memory_timeout = ToDuration(given.memory_timeout_ns);
  return converted;
}

template <class T>
const T* CopyArray(std::span<const T> items, Parcel& parcel) {
  T* copy = parcel.New<T>(items.size());
  std::ranges::copy(items, copy);
  return copy;
}

plait_port FromPort(const TensorInfo& info, Parcel& parcel) {
  plait_port port{.name = parcel.Copy(info.name),
                  .type = static_cast<plait_type>(info.type.element),
                  .role = static_cast<plait_role>(info.role),
                  .shape = kUnknownShape};
  if (info.type.dims) {
    Shape shape;
    for (const Dim dim : *info.type.dims) {
      shape.Append(dim.Size());
    }
    port.shape = FromShape(shape);
  }
  if (info.max_shape) {
    port.max_shape = &(*parcel.New<plait_shape>() = FromShape(*info.max_shape));
  }
  if (const std::optional<Quantization>& given = info.quantization) {
    auto* quantization = parcel.New<plait_quantization>();
    *quantization = {CopyArray<float>(given->scales, parcel), CopyArray<int64_t>(given->zero_points, parcel),
                     given->scales.size(), given->axis};
    port.quantization = quantization;
  }
  return port;
}

const plait_network_info* GiveInfo(const NetworkInfo& info) {
  Parcel parcel;
  const auto port = [&](const TensorInfo& tensor) { return FromPort(tensor, parcel); };
  const auto metadata = [&](const auto& entry) {
    return plait_metadata{parcel.Copy(entry.first), parcel.Copy(entry.second), entry.second.size()};
  };
  auto* passed_over = parcel.New<plait_property>(info.passed_over.size());
  for (size_t index = 0; const auto& [backend, reason] : info.passed_over) {
    passed_over[index++] = {parcel.Copy(backend), parcel.Copy(reason)};
  }
  return parcel.Give(plait_network_info{.inputs = parcel.List(info.inputs, port),
                                        .input_count = info.inputs.size(),
                                        .outputs = parcel.List(info.outputs, port),
                                        .output_count = info.outputs.size(),
                                        .state = parcel.List(info.state, port),
                                        .state_count = info.state.size(),
                                        .metadata = parcel.List(info.metadata, metadata),
                                        .metadata_count = info.metadata.size(),
                                        .passed_over = passed_over,
                                        .passed_over_count = info.passed_over.size(),
                                        .weight_bytes = info.weight_bytes,
                                        .threads = info.threads});
}

}  // namespace

plait_status plait_network_load(plait_runtime* runtime, const char* path, const plait_load_options* options,
                                plait_network* network, const plait_error** error) {
  return Guard(error, [&] {
    plait_network& result = Out(network, "network");
    const std::filesystem::path file = RequiredText(path, "path");
    result.id = static_cast<uint64_t>(RuntimeOf(runtime).LoadNetwork(file, ToLoadOptions(options)));
  });
}

plait_status plait_network_load_bytes(plait_runtime* runtime, const void* bytes, size_t byte_size,
                                      const plait_load_options* options, plait_network* network,
                                      const plait_error** error) {
  return Guard(error, [&] {
    plait_network& result = Out(network, "network");
    const std::span<const std::byte> model = Bytes(bytes, byte_size, "bytes");
    result.id = static_cast<uint64_t>(RuntimeOf(runtime).LoadNetwork(model, ToLoadOptions(options)));
  });
}

plait_status plait_network_unload(plait_runtime* runtime, plait_network network, const plait_error** error) {
  return Guard(error, [&] { RuntimeOf(runtime).UnloadNetwork(NetworkId{network.id}); });
}

plait_status plait_network_describe(plait_runtime* runtime, plait_network network,
                                    const plait_network_info** info, const plait_error** error) {
  return Guard(error, [&] {
    const plait_network_info*& result = Out(info, "info");
    result = GiveInfo(RuntimeOf(runtime).GetNetworkInfo(NetworkId{network.id}));
  });
}

plait_status plait_network_get_output_shapes(plait_runtime* runtime, plait_network network,
                                             const plait_input_shape* inputs, size_t input_count,
                                             const plait_shapes** outputs, const plait_error** error) {
  return Guard(error, [&] {
    const plait_shapes*& result = Out(outputs, "outputs");
    const std::vector<std::optional<Shape>> shapes = RuntimeOf(runtime).GetOutputShapes(
        NetworkId{network.id}, ToInputShapes(inputs, input_count, "inputs"));
    Parcel parcel;
    auto* items = parcel.New<plait_shape>(shapes.size());
    for (size_t index = 0; index < shapes.size(); ++index) {
      items[index] = shapes[index] ? FromShape(*shapes[index]) : kUnknownShape;
    }
    result = parcel.Give(plait_shapes{items, shapes.size()});
  });
}

plait_status plait_convert(const char* source, const char* destination, const plait_convert_options* options,
                           const plait_error** error) {
  return Guard(error, [&] {
    const std::filesystem::path from = RequiredText(source, "source");
    const std::filesystem::path to = RequiredText(destination, "destination");
    const plait_convert_options given = Versioned(options, "plait_convert_options");
    CheckReserved(given.reserved, "plait_convert_options");
    CheckRange(given.weights, PLAIT_WEIGHTS_UNCHANGED, PLAIT_WEIGHTS_INT8, "weights");
    const Model model = Model::Read(
        from, {.signature = std::string(Text(given.signature)), .limits = ToLimits(given.limits)});
    const WeightFormat format =
        given.weights == PLAIT_WEIGHTS_INT8 ? WeightFormat::kInt8 : WeightFormat::kFloat16;
    (given.weights == PLAIT_WEIGHTS_UNCHANGED ? model.Optimize() : model.CompressWeights(format)).Write(to);
  });
}
