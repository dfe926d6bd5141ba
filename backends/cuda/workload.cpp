#include "backends/cuda/workload.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace plait::cuda {
namespace {

using Factory = std::unique_ptr<IWorkload> (*)(const Offer& offer);

// The first that takes a node has it.
constexpr Factory kFactories[] = {
    CreateElementwise,   CreateMatMul,           CreateDirectConv,    CreateConv,
    CreatePool,          CreateGather,           CreateConcat,        CreateRange,
    CreateNormalization, CreateReduction,        CreateAttention,     CreatePad,
    CreateResize,        CreateSparseConversion, CreateSparseProduct, CreateSpGemm,
};

bool HasWholeBytes(const ValueType& type) {
  return BitsOf(type.element) % 8 == 0;
}

// Kernels are compiled without the graph's headers, so they have the list again.
constexpr auto kActivations = std::to_array<std::pair<kernel::Activation::Kind, ActivationKind>>({
    {kernel::Activation::kNone, ActivationKind::kNone},
    {kernel::Activation::kRelu, ActivationKind::kRelu},
    {kernel::Activation::kClip, ActivationKind::kClip},
    {kernel::Activation::kLeakyRelu, ActivationKind::kLeakyRelu},
    {kernel::Activation::kSigmoid, ActivationKind::kSigmoid},
    {kernel::Activation::kTanh, ActivationKind::kTanh},
    {kernel::Activation::kHardSigmoid, ActivationKind::kHardSigmoid},
    {kernel::Activation::kHardSwish, ActivationKind::kHardSwish},
    {kernel::Activation::kSwish, ActivationKind::kSwish},
    {kernel::Activation::kGelu, ActivationKind::kGelu},
    {kernel::Activation::kGeluTanh, ActivationKind::kGeluTanh},
});
static_assert(kActivations.size() == std::ranges::count(kActivationNames, '|') + 1);
static_assert(std::ranges::all_of(kActivations,
                                  [](auto pair) { return pair.first == static_cast<int>(pair.second); }));

}  // namespace

void Workload::Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
                   const RunContext& context) const {
  Enqueue(tensors, data, dynamic_cast<Stream&>(*context.Context()));
}

std::unique_ptr<IWorkload> CreateWorkload(const Offer& offer) {
  if (offer.node.custom != nullptr) {
    return CreateCustom(offer);
  }
  const auto is_plain = [](const Operand& input) {
    return input.type == nullptr || HasWholeBytes(*input.type);
  };
  if (!std::ranges::all_of(offer.node.inputs, is_plain) ||
      !std::ranges::all_of(offer.node.outputs, HasWholeBytes)) {
    return nullptr;
  }
  for (const Factory factory : kFactories) {
    if (std::unique_ptr<IWorkload> workload = factory(offer)) {
      return workload;
    }
  }
  return nullptr;
}

std::string_view NameOf(DataType type) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"float", "double", "Half", "BFloat", "Bool", "signed char", "short", "int", "long long",
       "unsigned char", "unsigned short", "unsigned", "unsigned long long"});
  return kNames.at(static_cast<size_t>(type));
}

bool IsSingleOrHalf(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat16 || type == DataType::kBFloat16;
}

bool IsAlignedTo(const void* address, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

kernel::Activation FusedActivation(const NodeInfo& node) {
  const Activation activation = ActivationOf(node.op, node.attributes);
  return {static_cast<kernel::Activation::Kind>(activation.kind), static_cast<float>(activation.alpha),
          static_cast<float>(activation.beta)};
}

kernel::Window WindowOver(const Window& window, const PlannedTensor& input) {
  kernel::Window result{.image_stride = input.strides[0], .channel_stride = input.strides.Back()};
  const size_t trivial = kMaxSpatialRank + 2 - input.shape.Rank();
  for (size_t axis = 0; axis < kMaxSpatialRank; ++axis) {
    const WindowAxis& along = window[axis];
    result.axes[axis] = {along.input,    along.output,
                         along.kernel,   along.stride,
                         along.dilation, along.pad_begin,
                         along.pad_end,  axis < trivial ? 0 : input.strides[1 + axis - trivial]};
  }
  return result;
}

}  // namespace plait::cuda
