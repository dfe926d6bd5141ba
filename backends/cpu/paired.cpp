/// Products in bf16, on request. One instruction multiplies a pair of neighbours along the depth, which fills
/// the 32 bits of a float. So such a product is one of floats with half the depth, on a table of its own.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "backends/cpu/gemm.hpp"
#include "core/fail.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

enum Inputs { kX, kWeights };

constexpr int64_t kLeastDepth = 16;
/// Up to here Winograd's method in f32 saves more multiplications than pairs would.
constexpr int64_t kMostWinogradChannels = 128;

/// A picture's three channels become two pairs, which pays for a window of at least this many taps.
constexpr int64_t kPictureChannels = 3;
constexpr int64_t kPaddedChannels = 4;
constexpr int64_t kLeastPictureTaps = 25;

void PadPixels(const float* from, int64_t pixels, float* to) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, from += kPictureChannels, to += kPaddedChannels) {
    std::memcpy(to, from, kPictureChannels * sizeof(float));
    to[kPictureChannels] = 0;
  }
}

/// Gives the product of floats its weights.
class Prepacked final : public ILoadContext {
 public:
  explicit Prepacked(const void* packed) : packed_(packed) {}

  const void* Pack(const void* /*constant*/, std::string_view /*form*/, size_t /*bytes*/,
                   const std::function<void(void*)>& /*fill*/) override {
    return packed_;
  }

 private:
  const void* packed_;
};

/// With `pads`, `depth` counts a fourth channel that `b` lacks.
const void* PackPairs(const Offer& offer, const Matrix& b, int64_t depth, int64_t columns, bool pads) {
  const Kernels& kernels = offer.kernels;
  const std::string form =
      Format("pairs.{} {}x{} {},{}", kernels.isa, depth, columns, b.row_stride, b.column_stride);
  const size_t bytes = ByteSize(DataType::kFloat32, {PackedSize(kernels, depth / 2, columns)});
  return offer.context.Pack(b.data, form, bytes, [&](void* packed) {
    std::vector<float> wide(depth * std::min(columns, kernels.panel_width));
    std::vector<float> pairs(wide.size() / 2);
    for (int64_t column = 0; column < columns; column += kernels.panel_width) {
      // A panel at a time, with each column contiguous.
      const int64_t count = std::min(kernels.panel_width, columns - column);
      const float* from = b.data + column * b.column_stride;
      if (b.row_stride != 1) {
        kernels.transpose(from, b.row_stride, {wide.data(), count, depth, depth});
        from = wide.data();
      } else if (pads) {
        PadPixels(from, count * depth / kPaddedChannels, wide.data());
        from = wide.data();
      }
      kernels.narrow(HalfType::kBFloat16, from, reinterpret_cast<uint16_t*>(pairs.data()), count * depth);
      kernels.pack({pairs.data(), 1, depth / 2}, depth / 2, count,
                   static_cast<float*>(packed) + column * depth / 2);
    }
  });
}

class PairedProduct final : public Workload {
 public:
  PairedProduct(const Offer& offer, std::unique_ptr<IWorkload> product, const Shape& weights)
      : Workload(offer.kernels, offer.node.op == "MatMul" ? "matmul.bf16" : "conv.bf16"),
        product_(std::move(product)),
        weights_(PlannedTensor::Dense(DataType::kFloat32, weights)) {}

  bool OwnsInput(size_t input) const override { return input == kWeights; }
  bool CanOverwrite(size_t input) const override { return product_->CanOverwrite(input); }
  bool AcceptsStrides(size_t input, const PlannedTensor& tensor) const override {
    return input != kX && product_->AcceptsStrides(input, tensor);
  }

  /// The scratch ends with x in pairs, after the product's own.
  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const PlannedTensor x = PairsOf(tensors.Input(kX));
    ExecutionData data = product_->Plan({InputsWith(x, tensors), tensors.outputs}, workers);
    data.kernel = Kernel();
    data.scratch_bytes += BytesOf(x);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const PlannedTensor& wide = tensors.Input(kX);
    const auto* from = wide.As<const float>();
    PlannedTensor x = PairsOf(wide);
    x.data = static_cast<std::byte*>(data.scratch) + data.scratch_bytes - BytesOf(x);
    auto* to = x.As<uint16_t>();
    if (wide.shape.Back() == kPictureChannels) {
      NarrowPicture(from, wide.shape.Elements() / kPictureChannels, to, context);
    } else {
      ForEachShare(context, wide.shape.Elements(), 1, [&](int64_t begin, int64_t end, size_t /*worker*/) {
        Table().narrow(HalfType::kBFloat16, from + begin, to + begin, end - begin);
      });
    }
    product_->Run({InputsWith(x, tensors), tensors.outputs}, data, context);
  }

 private:
  using InputList = std::array<const PlannedTensor*, kResidualInput + 1>;

  void NarrowPicture(const float* from, int64_t pixels, uint16_t* to, const RunContext& context) const {
    ForEachShare(context, pixels, kPaddedChannels, [&](int64_t begin, int64_t end, size_t /*worker*/) {
      constexpr int64_t kPiece = 256;
      float padded[kPiece * kPaddedChannels];
      for (int64_t first = begin; first < end; first += kPiece) {
        const int64_t count = std::min(kPiece, end - first);
        PadPixels(from + first * kPictureChannels, count, padded);
        Table().narrow(HalfType::kBFloat16, padded, to + first * kPaddedChannels, count * kPaddedChannels);
      }
    });
  }

  static size_t BytesOf(const PlannedTensor& x) { return ByteSize(x.type, x.shape); }

  static PlannedTensor PairsOf(const PlannedTensor& x) {
    Shape shape = x.shape;
    shape[shape.Rank() - 1] = DivideUp<int64_t>(shape.Back(), 2);
    return PlannedTensor::Dense(x.type, shape);
  }

  InputList InputsWith(const PlannedTensor& x, const WorkingMemDescriptor& tensors) const {
    InputList inputs{};
    std::ranges::copy(tensors.inputs, inputs.begin());
    inputs[kX] = &x;
    inputs[kWeights] = &weights_;
    return inputs;
  }

  std::unique_ptr<IWorkload> product_;
  PlannedTensor weights_;
};

bool Suits(const NodeInfo& node, const Shape& weights) {
  const auto is_deep = [](int64_t depth) { return depth >= kLeastDepth && depth % 2 == 0; };
  if (node.op == "MatMul") {
    return weights.Rank() == 2 && is_deep(weights[0]) && weights[1] > 0;
  }
  const auto has_ones = [&](std::string_view name) {
    return std::ranges::count(node.attributes.Ints(name), 1) == std::ssize(node.attributes.Ints(name));
  };
  const bool is_winograds = weights.Rank() == 4 && weights[1] == 3 && weights[2] == 3 &&
                            weights[3] <= kMostWinogradChannels && has_ones("strides") &&
                            has_ones("dilations");
  const bool reads_picture =
      weights.Back() == kPictureChannels && SizeOfAxes(weights, 1, weights.Rank() - 1) >= kLeastPictureTaps;
  return node.attributes.Int("groups") == 1 && (is_deep(weights.Back()) || reads_picture) &&
         weights.Elements() > 0 && !is_winograds;
}

}  // namespace

std::unique_ptr<IWorkload> CreatePaired(const Offer& offer) {
  const NodeInfo& node = offer.node;
  const bool is_conv = node.op == "Conv" || node.op == "PooledConv";
  if (offer.kernels.pairs == nullptr || offer.context.GetPrecision() != Precision::kBFloat16 ||
      (!is_conv && node.op != "MatMul") || node.inputs[kWeights].constant == nullptr) {
    return nullptr;
  }
  Shape shape = node.inputs[kWeights].type->StaticShape().value();
  if (!Suits(node, shape)) {
    return nullptr;
  }
  const int64_t columns = shape[is_conv ? 0 : 1];
  const auto* weights = static_cast<const float*>(node.inputs[kWeights].constant);
  const Matrix b = is_conv ? Matrix{weights, 1, shape.Elements() / columns} : Matrix{weights, columns, 1};
  const size_t paired_axis = is_conv ? shape.Rank() - 1 : 0;
  const bool pads = shape[paired_axis] == kPictureChannels;
  shape[paired_axis] = DivideUp<int64_t>(shape[paired_axis], 2);
  Prepacked packed(PackPairs(offer, b, 2 * shape.Elements() / columns, columns, pads));
  const ValueType halved = ValueType::Of(DataType::kFloat32, shape);
  std::vector<Operand> inputs(node.inputs.begin(), node.inputs.end());
  inputs[kWeights].type = &halved;
  const NodeInfo of_pairs{node.op, node.attributes, inputs, node.outputs};
  const Offer inner{of_pairs, packed, *offer.kernels.pairs};
  const auto create = node.op == "PooledConv" ? CreatePooledConv : is_conv ? CreateConv : CreateMatMul;
  return std::make_unique<PairedProduct>(offer, create(inner), shape);
}

}  // namespace plait::cpu
