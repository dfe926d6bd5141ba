#include "backends/cpu/integer_gemm.hpp"

#include <cstring>

#include "core/fail.hpp"

namespace plait::cpu {
namespace {

/// The weights of one task, which stay in the L2 cache while the rows of A pass by.
constexpr int64_t kBlockBytes = int64_t{1} << 17;
/// A block's columns are a multiple of this, which is whole panels on every instruction set.
constexpr int64_t kColumnGrain = 64;
constexpr int64_t kMostColumns = 512;
/// Enough rows to hide the fetching or packing of a block of weights.
constexpr int64_t kBlockRows = 240;
/// How many multiplications take as long as an elementwise kernel takes for one element.
constexpr int64_t kProductsPerCost = 16;
/// Packed weights are signed, so unsigned ones and their zero points are moved down by this.
constexpr int32_t kUnsignedShift = 128;

constexpr int64_t kZeroPointBytes = kMostColumns * sizeof(int32_t);

/// The size of the fewest equal pieces of `size` that are no larger than `limit`, a multiple of `grain`.
int64_t EvenPiece(int64_t size, int64_t limit, int64_t grain) {
  return RoundUp(DivideUp(size, DivideUp(size, limit)), grain);
}

/// Into memory that holds zeros. `b` comes by value, so that the compiler need not fear that a store changes
/// it.
void Pack(ByteMatrix b, int64_t depth, int64_t columns, int64_t panel_width, int8_t* panels) {
  const uint8_t flip = b.is_signed ? 0 : kUnsignedShift;
  for (int64_t first = 0; first < columns; first += panel_width) {
    const int64_t width = std::min(panel_width, columns - first);
    for (int64_t k = 0; k < depth; ++k) {
      const uint8_t* from = b.data + k * b.row_stride + first * b.column_stride;
      int8_t* to = panels + first * RoundUp<int64_t>(depth, 2) + (k - k % 2) * panel_width + k % 2;
      for (int64_t column = 0; column < width; ++column) {
        to[2 * column] = static_cast<int8_t>(from[column * b.column_stride] ^ flip);
      }
    }
  }
}

}  // namespace

int64_t PackedBytes(const Kernels& kernels, int64_t depth, int64_t columns) {
  return CheckedMultiply(RoundUp<int64_t>(depth, 2), RoundUp(columns, kernels.panel_width));
}

const int8_t* PackConstant(const Offer& offer, const ByteMatrix& b, int64_t count, int64_t depth,
                           int64_t columns) {
  if (b.data == nullptr || count == 0 || depth == 0 || columns == 0) {
    return nullptr;
  }
  const int64_t width = offer.kernels.panel_width;
  const int64_t size = PackedBytes(offer.kernels, depth, columns);
  const std::string form = Format("pairs.{} {} {}x{}x{} {},{}", width, b.is_signed ? "i8" : "u8", count,
                                  depth, columns, b.row_stride, b.column_stride);
  const size_t bytes = ByteSize(DataType::kInt8, {count, size});
  return static_cast<const int8_t*>(offer.context.Pack(b.data, form, bytes, [&](void* packed) {
    for (int64_t i = 0; i < count; ++i) {
      ByteMatrix matrix = b;
      matrix.data += i * depth * columns;
      Pack(matrix, depth, columns, width, static_cast<int8_t*>(packed) + i * size);
    }
  }));
}

IntegerGemm::IntegerGemm(const Kernels& kernels, int64_t rows, int64_t depth, int64_t columns, bool is_packed)
    : kernels_(&kernels), rows_(rows), depth_(depth), columns_(columns) {
  const int64_t grains = is_packed ? kBlockBytes / depth / kColumnGrain : 1;
  block_columns_ =
      EvenPiece(columns, std::clamp(grains * kColumnGrain, kColumnGrain, kMostColumns), kColumnGrain);
  column_blocks_ = DivideUp(columns, block_columns_);
  block_rows_ = EvenPiece(rows, kBlockRows, kIntegerStripRows);
  row_blocks_ = DivideUp(rows, block_rows_);
  // A worker's scratch holds a strip of A, then the zero points, then the block of B unless it is packed.
  const int64_t block = is_packed ? 0 : PackedBytes(kernels, depth, kColumnGrain);
  scratch_per_worker_ = WidenedBytes() + kZeroPointBytes + block;
}

int64_t IntegerGemm::TaskCost() const {
  return std::min(rows_, block_rows_) * std::min(columns_, block_columns_) * (1 + depth_ / kProductsPerCost);
}

/// With room for the zero that completes the last pair.
int64_t IntegerGemm::WidenedStride() const {
  return RoundUp<int64_t>(depth_ + 1, kMemoryAlignment / sizeof(int16_t));
}

int64_t IntegerGemm::WidenedBytes() const {
  return kIntegerStripRows * WidenedStride() * int64_t{sizeof(int16_t)};
}

IntegerStrip IntegerGemm::PrepareColumns(int64_t column, const IntegerOperands& operands,
                                         std::byte* scratch) const {
  IntegerStrip strip{.a = reinterpret_cast<const int16_t*>(scratch),
                     .a_stride = WidenedStride(),
                     .pairs = DivideUp<int64_t>(depth_, 2),
                     .c = operands.c + column,
                     .c_stride = operands.c_stride,
                     .columns = std::min(block_columns_, columns_ - column)};

  auto* zero_points = reinterpret_cast<int32_t*>(scratch + WidenedBytes());
  const int32_t shift = operands.zero_points.is_signed ? 0 : kUnsignedShift;
  for (int64_t i = 0; i < RoundUp(strip.columns, kernels_->panel_width); ++i) {
    zero_points[i] = i < strip.columns ? operands.zero_points.At(0, column + i) - shift : 0;
    strip.zero_points = zero_points[i] != 0 ? zero_points : strip.zero_points;
  }

  if (operands.packed != nullptr) {
    strip.panels = operands.packed + PackedBytes(*kernels_, depth_, column);
    return strip;
  }
  auto* panels = reinterpret_cast<int8_t*>(scratch + WidenedBytes() + kZeroPointBytes);
  strip.panels = panels;
  if (depth_ > 0) {
    ByteMatrix b = operands.b;
    b.data += column * b.column_stride;
    std::memset(panels, 0, PackedBytes(*kernels_, depth_, strip.columns));
    Pack(b, depth_, strip.columns, kernels_->panel_width, panels);
  }
  return strip;
}

}  // namespace plait::cpu
