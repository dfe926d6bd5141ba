#include "backends/cpu/integer/gemm.hpp"

#include "core/fail.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {
namespace {

/// The most bytes of weights in one task, and of A. Both stay in the L2 cache.
constexpr int64_t kBlockBytes = int64_t{1} << 18;
/// Narrow blocks take rows until A and the results are this large, which pays for setting a task up.
constexpr int64_t kSmallBlockBytes = int64_t{1} << 15;
/// A block's columns are a multiple of this, which is whole panels on every instruction set.
constexpr int64_t kColumnGrain = 64;
constexpr int64_t kMostColumns = 512;
/// A block's rows are a multiple of this, which is whole tiles.
constexpr int64_t kRowGrain = 6;
/// Enough rows to hide the fetching or packing of a block of weights.
constexpr int64_t kBlockRows = 144;
/// How many multiplications take as long as an elementwise kernel takes for one element.
constexpr int64_t kProductsPerCost = 16;

void Pack(const Kernels& kernels, const ByteMatrix& b, int64_t depth, int64_t columns, int8_t* panels) {
  kernels.integer->pack(b.is_signed ? IntegerType::kInt8 : IntegerType::kUInt8,
                        {b.data, b.row_stride, b.column_stride}, depth, columns, panels);
}

/// Whether any zero point may be other than 0 once it is signed.
bool HasZeroPoints(const Operand& zero_points) {
  const auto* bytes = static_cast<const uint8_t*>(zero_points.constant);
  const int none = zero_points.type->element == DataType::kInt8 ? 0 : kUnsignedShift;
  return bytes == nullptr || std::any_of(bytes, bytes + zero_points.type->StaticShape().value().Elements(),
                                         [&](uint8_t byte) { return byte != none; });
}

int64_t BytesOf(IntegerType type) {
  return type == IntegerType::kInt16 ? 2 : 1;
}

void Move(AnyVector& vector, int64_t steps, int64_t element_bytes) {
  if (vector.data != nullptr) {
    vector.data = static_cast<const std::byte*>(vector.data) + steps * vector.stride * element_bytes;
  }
}

}  // namespace

int64_t PackedBytes(const Kernels& kernels, int64_t depth, int64_t columns) {
  return CheckedMultiply(RoundUp(depth, kDepthGrain) + int64_t{sizeof(uint32_t)},
                         RoundUp(columns, kernels.vector_width));
}

const int8_t* PackConstant(const Offer& offer, const ByteMatrix& b, int64_t count, int64_t depth,
                           int64_t columns) {
  if (b.data == nullptr || count == 0 || depth == 0 || columns == 0) {
    return nullptr;
  }
  const int64_t size = PackedBytes(offer.kernels, depth, columns);
  const std::string form =
      Format("integers.{} {} {}x{}x{} {},{}", offer.kernels.isa, b.is_signed ? "i8" : "u8", count, depth,
             columns, b.row_stride, b.column_stride);
  const size_t bytes = ByteSize(DataType::kInt8, {count, size});
  return static_cast<const int8_t*>(offer.context.Pack(b.data, form, bytes, [&](void* packed) {
    for (int64_t i = 0; i < count; ++i) {
      ByteMatrix matrix = b;
      matrix.data += i * depth * columns;
      Pack(offer.kernels, matrix, depth, columns, static_cast<int8_t*>(packed) + i * size);
    }
  }));
}

IntegerProduct::IntegerProduct(const Offer& offer, std::string_view family, const int8_t* packed)
    : Workload(offer.kernels, family),
      packed_(packed),
      is_scaled_(offer.node.outputs[0].element != DataType::kInt32),
      first_zero_point_(is_scaled_ ? size_t{ProductInput::kZeroOfX} : 2),
      has_weight_zero_points_(HasZeroPoints(offer.node.inputs[first_zero_point_ + 1])),
      activation_(is_scaled_ ? FusedActivation(offer.node) : UnaryFunction{UnaryOp::kIdentity}) {}

bool IntegerProduct::IsExact(const NodeInfo& node, Dim depth) {
  return IsByte(node.inputs[0].type->element) || (depth.IsKnown() && depth.Size() <= kMostExactTerms);
}

IntegerBlock IntegerProduct::BlockOf(const WorkingMemDescriptor& tensors) const {
  const auto along_columns = [&](size_t input) {
    return AnyVector{tensors.Input(input).data, tensors.Input(input).strides.Back()};
  };
  const PlannedTensor& y = tensors.Output();
  IntegerBlock block{
      .a_type = IntegerTypeOf(tensors.Input(0)),
      .a_zero_points = {tensors.Input(first_zero_point_).data},
      .b_type = IntegerTypeOf(tensors.Input(1)),
      .panels = packed_,
      .b_zero_points = has_weight_zero_points_ ? along_columns(first_zero_point_ + 1) : AnyVector{},
      .end = {.kind = ResultKind::kSums, .y = y.data, .y_stride = y.shape.Back()}};
  if (!is_scaled_) {
    return block;
  }
  ProductEnd& end = block.end;
  end.kind = y.type == DataType::kFloat32 ? ResultKind::kReals : ResultKind::kQuantized;
  end.row_scales = {tensors.Input(ProductInput::kScaleOfX).data};
  end.column_scales = along_columns(ProductInput::kScaleOfWeights);
  end.bias = OptionalInput(tensors, ProductInput::kBias);
  if (tensors.HasInput(ProductInput::kResidual)) {
    const PlannedTensor& residual = tensors.Input(ProductInput::kResidual);
    end.residual = {residual.As<const float>(), 0, residual.strides.Back()};
  }
  if (end.kind == ResultKind::kQuantized) {
    end.rounding = RoundingOf(tensors.Input(ProductInput::kZeroOfY), activation_);
  }
  return block;
}

void IntegerProduct::Activate(const ProductEnd& end, int64_t rows, int64_t columns) const {
  if (end.kind == ResultKind::kReals && activation_.op != UnaryOp::kIdentity) {
    auto* y = static_cast<float*>(end.y);
    Table().unary(activation_, {y, end.y_stride, 1}, {y, rows, columns, end.y_stride});
  }
}

void Advance(ProductEnd& end, int64_t row, int64_t column) {
  Move(end.row_scales, row, sizeof(float));
  Move(end.column_scales, column, sizeof(float));
  end.bias += end.bias != nullptr ? column : 0;
  end.residual.data += row * end.residual.row_stride + column * end.residual.column_stride;
  const int64_t bytes =
      end.kind == ResultKind::kQuantized ? BytesOf(end.rounding.type) : int64_t{sizeof(float)};
  end.y = static_cast<std::byte*>(end.y) + (row * end.y_stride + column) * bytes;
}

void Advance(IntegerBlock& block, int64_t row, int64_t column) {
  Move(block.a_zero_points, row, BytesOf(block.a_type));
  Move(block.b_zero_points, column, 1);
  Advance(block.end, row, column);
}

IntegerGemm::IntegerGemm(const Kernels& kernels, const Sizes& sizes, bool is_packed, size_t workers)
    : kernels_(&kernels), sizes_(sizes) {
  const int64_t grains = is_packed ? kBlockBytes / sizes.depth / kColumnGrain : 1;
  block_columns_ =
      EvenPiece(sizes.columns, std::clamp(grains * kColumnGrain, kColumnGrain, kMostColumns), kColumnGrain);
  column_blocks_ = DivideUp(sizes.columns, block_columns_);

  const int64_t row_bytes = kernels.integer->row_bytes(sizes.a_type, sizes.depth);
  int64_t most_rows = kBlockRows;
  if (is_packed) {
    most_rows = std::max(most_rows, kSmallBlockBytes / (row_bytes + std::min(sizes.columns, block_columns_)));
    most_rows = RoundUp(std::min(most_rows, DivideUp(kBlockBytes, row_bytes)), kRowGrain);
  }
  block_rows_ = EvenPiece(sizes.rows, most_rows, kRowGrain);
  block_rows_ = RowsForWorkers({sizes.rows, sizes.columns, block_rows_, block_columns_}, kRowGrain, workers);
  row_blocks_ = DivideUp(sizes.rows, block_rows_);

  const auto lines = [](int64_t count, int64_t bytes) {
    return RoundUp<size_t>(CheckedMultiply(count, bytes), kMemoryAlignment);
  };
  factor_bytes_ = lines(std::min(sizes.all_rows, most_rows), row_bytes);
  gathered_bytes_ = lines(std::min(sizes.all_rows, most_rows), sizes.gathered_bytes);
  panel_bytes_ = is_packed ? 0 : lines(1, PackedBytes(kernels, sizes.depth, kColumnGrain));
}

int64_t IntegerGemm::TaskCost() const {
  return std::min(sizes_.rows, block_rows_) * std::min(sizes_.columns, block_columns_) *
         (1 + sizes_.depth / kProductsPerCost);
}

IntegerGemm::Task IntegerGemm::Prepare(int64_t task, ByteMatrix b, void* scratch, size_t worker,
                                       IntegerBlock& block) const {
  const int64_t row = task / column_blocks_ * block_rows_;
  const int64_t column = task % column_blocks_ * block_columns_;
  std::byte* own = static_cast<std::byte*>(scratch) + ScratchBytes(worker);
  Advance(block, row, column);
  block.rows = std::min(block_rows_, sizes_.rows - row);
  block.depth = sizes_.depth;
  block.columns = std::min(block_columns_, sizes_.columns - column);
  block.scratch = own;
  if (block.panels != nullptr) {
    block.panels += PackedBytes(*kernels_, sizes_.depth, column);
  } else {
    auto* panels = reinterpret_cast<int8_t*>(own + factor_bytes_ + gathered_bytes_);
    b.data += sizes_.depth > 0 ? column * b.column_stride : 0;
    Pack(*kernels_, b, sizes_.depth, block.columns, panels);
    block.panels = panels;
  }
  return {row, own + factor_bytes_};
}

}  // namespace plait::cpu
