#include "backends/cpu/gemm.hpp"

#include <algorithm>

#include "backends/cpu/kernels/weight_only_table.hpp"
#include "core/fail.hpp"

namespace plait::cpu {
namespace {

/// The weights in one block: 128 KiB, so that the block in use and the next fit in any L2 cache beside A and
/// C.
constexpr int64_t kBlockWeights = int64_t{1} << 15;
/// A block's columns are a multiple of this, which is whole panels on every instruction set.
constexpr int64_t kColumnGrain = 64;
/// A block's rows are a multiple of this, which is whole strips.
constexpr int64_t kRowGrain = 6;
/// Enough rows to hide the fetching or packing of a block of weights.
constexpr int64_t kBlockRows = 240;
/// See ProductBlock.
constexpr int64_t kManyRows = 24;
/// With few weights a task takes more rows, to reach this many multiplications.
constexpr int64_t kTaskProducts = int64_t{1} << 21;
/// How many multiplications take as long as an elementwise kernel takes for one element.
constexpr int64_t kProductsPerCost = 8;

}  // namespace

int64_t PackedSize(const Kernels& kernels, int64_t depth, int64_t columns) {
  return CheckedMultiply(depth, RoundUp(columns, kernels.vector_width));
}

const float* PackConstant(const Offer& offer, const Matrix& b, int64_t count, int64_t depth,
                          int64_t columns) {
  if (b.data == nullptr || count == 0 || depth == 0 || columns == 0) {
    return nullptr;
  }
  const Kernels& kernels = offer.kernels;
  const int64_t size = PackedSize(kernels, depth, columns);
  const std::string form =
      Format("panels.{} {}x{}x{} {},{}", kernels.isa, count, depth, columns, b.row_stride, b.column_stride);
  const size_t bytes = ByteSize(DataType::kFloat32, {count, size});
  return static_cast<const float*>(offer.context.Pack(b.data, form, bytes, [&](void* packed) {
    for (int64_t i = 0; i < count; ++i) {
      kernels.pack({b.data + i * depth * columns, b.row_stride, b.column_stride}, depth, columns,
                   static_cast<float*>(packed) + i * size);
    }
  }));
}

Gemm::Gemm(const Kernels& kernels, const GemmShape& shape, bool is_packed)
    : kernels_(&kernels), shape_(shape) {
  constexpr int64_t kLine = kMemoryAlignment / sizeof(float);
  const bool is_thin = 4 * shape.columns <= kernels.vector_width && shape.rows >= kManyRows;
  const int64_t most_depth = std::min(shape.max_block_depth, is_thin ? kMaxThinDepth : kMaxBlockDepth);
  block_length_ = EvenPiece(shape.run_length, most_depth, kLine);
  const int64_t run_length = std::max<int64_t>(shape.run_length, 1);
  block_runs_ = EvenPiece(shape.runs, std::clamp<int64_t>(most_depth / run_length, 1, kMaxRuns), 1);
  const int64_t block_depth = block_runs_ * std::min(block_length_, run_length);

  const int64_t grains = is_packed ? std::max<int64_t>(kBlockWeights / block_depth / kColumnGrain, 1) : 1;
  block_columns_ = EvenPiece(shape.columns, grains * kColumnGrain, kColumnGrain);
  column_blocks_ = DivideUp(shape.columns, block_columns_);

  const int64_t row_products =
      std::max<int64_t>(Depth(), kLine) * std::clamp(shape.columns, kLine, block_columns_);
  block_rows_ = EvenPiece(shape.rows, std::max(kBlockRows, kTaskProducts / row_products), kRowGrain);
  block_rows_ =
      RowsForWorkers({shape.rows, shape.columns, block_rows_, block_columns_}, kRowGrain, shape.workers);
  row_blocks_ = DivideUp(shape.rows, block_rows_);

  // A bound, since an even piece can grow when its whole shrinks.
  const int64_t most =
      PackedSize(kernels, std::min(Depth(), kMaxBlockDepth), std::min(shape.columns, kColumnGrain));
  scratch_per_worker_ = is_packed ? 0 : RoundUp(most, kLine);
}

int64_t Gemm::TaskCost() const {
  return std::min(shape_.rows, block_rows_) * std::min(shape_.columns, block_columns_) *
         (1 + Depth() / kProductsPerCost);
}

GemmRegion Gemm::RegionOf(int64_t task) const {
  // The smallest products take little longer than a division.
  const int64_t row = task > 0 ? task / column_blocks_ * block_rows_ : 0;
  const int64_t column = task > 0 ? task % column_blocks_ * block_columns_ : 0;
  return {row, std::min(block_rows_, shape_.rows - row), column,
          std::min(block_columns_, shape_.columns - column)};
}

/// Gives `block` its `size` rows of B from `first` on.
void Gemm::SetWeights(ProductBlock& block, const GemmOperands& operands, int64_t column, int64_t first,
                      int64_t size, float* scratch) const {
  if (operands.packed == nullptr) {
    const Matrix& b = operands.b;
    if (operands.quantized != nullptr) {
      kernels_->weight_only->unpack(*operands.quantized, first, size, column, block.c.columns, scratch);
    } else if (size > 0) {
      kernels_->pack(
          {b.data + first * b.row_stride + column * b.column_stride, b.row_stride, b.column_stride}, size,
          block.c.columns, scratch);
    }
    block.panels = scratch;
    block.panel_depth = size;
    return;
  }
  block.panels = operands.packed + column * Depth();
  block.panel_depth = Depth();
  block.first_depth = first;
  if (first + size < Depth()) {
    block.next_block = size * kernels_->panel_width;
  } else if (column + block_columns_ < shape_.columns) {
    block.next_block = block_columns_ * Depth() - first * kernels_->panel_width;
  }
}

/// The first block of depth adds the bias and the residual, each later one adds what the output holds, and
/// the last applies the activation. So the residual is read before it is overwritten, and may be the output.
template <class Kernel>
void Gemm::ForEachBlock(const GemmRegion& region, const GemmOperands& operands, float* scratch,
                        const Kernel& kernel) const {
  const int64_t row = region.row;
  const int64_t column = region.column;
  const Destination c{operands.c + row * operands.c_stride + column, region.rows, region.columns,
                      operands.c_stride};
  Epilogue epilogue = MoveEpilogue(operands.epilogue, row * operands.epilogue.residual.row_stride, column);
  int64_t first = 0;
  do {
    const int64_t run = first == 0 ? 0 : first / shape_.run_length;
    const int64_t offset = first - run * shape_.run_length;
    const Part part{row, run, std::min(block_runs_, shape_.runs - run), offset,
                    std::min(block_length_, shape_.run_length - offset)};
    const int64_t size = part.runs * part.length;
    epilogue.activation =
        first + size == Depth() ? operands.epilogue.activation : UnaryFunction{UnaryOp::kIdentity};
    ProductBlock block{.c = c, .epilogue = epilogue, .has_many_rows = shape_.rows >= kManyRows};
    SetWeights(block, operands, column, first, size, scratch);
    kernel(block, part);
    epilogue = {.residual = {c.data, c.row_stride, 1}};
    first += size;
  } while (first < Depth());
}

void Gemm::Multiply(int64_t task, const float* a, int64_t a_stride, const GemmOperands& operands,
                    float* scratch) const {
  // An empty A may have no address to step from.
  const int64_t stride = Depth() > 0 ? a_stride : 0;
  ForEachBlock(RegionOf(task), operands, scratch, [&](const ProductBlock& block, const Part& part) {
    kernels_->multiply(block, a + part.first_row * stride + part.offset, stride, part.length);
  });
}

void Gemm::Convolve(const GemmRegion& region, const Patches& patches, const GemmOperands& operands,
                    float* scratch) const {
  ForEachBlock(region, operands, scratch, [&](const ProductBlock& block, const Part& part) {
    Patches some = patches;
    some.line.pad -= part.offset;
    some.first_pixel += part.first_row;
    some.first_run = part.first_run;
    some.runs = part.runs;
    some.run_length = part.length;
    kernels_->convolve(block, some);
  });
}

}  // namespace plait::cpu
