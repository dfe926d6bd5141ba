/// Cuts an exact product of 8-bit matrices into tasks, and each task into strips.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/integer_table.hpp"
#include "backends/cpu/workload.hpp"

namespace plait::cpu {

/// Elements of type i8 or u8, with any strides.
struct ByteMatrix {
  const uint8_t* data = nullptr;
  bool is_signed = false;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  static ByteMatrix Of(const PlannedTensor& tensor, int64_t offset, int64_t row_stride,
                       int64_t column_stride) {
    return {tensor.As<const uint8_t>() + offset, tensor.type == DataType::kInt8, row_stride, column_stride};
  }
  int32_t At(int64_t row, int64_t column) const {
    const uint8_t bits = data[row * row_stride + column * column_stride];
    return is_signed ? static_cast<int8_t>(bits) : bits;
  }
};

/// The bytes of one packed matrix.
int64_t PackedBytes(const Kernels& kernels, int64_t depth, int64_t columns);

/// Packs `count` constant matrices that follow one another, of which `b` is the first. Returns null if they
/// are not constant, or are empty.
const int8_t* PackConstant(const Offer& offer, const ByteMatrix& b, int64_t count, int64_t depth,
                           int64_t columns);

struct IntegerOperands {
  const int8_t* packed;  ///< Null if B is to be packed from `b`, task by task.
  ByteMatrix b;
  ByteMatrix zero_points;  ///< One row, with those of B's columns.
  int32_t* c;
  int64_t c_stride;
};

class IntegerGemm {
 public:
  IntegerGemm(const Kernels& kernels, int64_t rows, int64_t depth, int64_t columns, bool is_packed);

  int64_t Tasks() const { return row_blocks_ * column_blocks_; }
  /// In the measure of kTaskCost.
  int64_t TaskCost() const;
  /// It never grows when a size shrinks.
  size_t ScratchBytes(size_t workers) const { return workers * scratch_per_worker_; }

  /// One task. `widen(row, to)` writes a row of A, less its zero point.
  template <class Widen>
  void Multiply(int64_t task, const IntegerOperands& operands, void* scratch, size_t worker,
                const Widen& widen) const {
    std::byte* own = static_cast<std::byte*>(scratch) + worker * scratch_per_worker_;
    IntegerStrip strip = PrepareColumns(task % column_blocks_ * block_columns_, operands, own);
    const int64_t first = task / column_blocks_ * block_rows_;
    const int64_t end = std::min(first + block_rows_, rows_);
    int32_t* c = strip.c;
    for (int64_t row = first; row < end; row += strip.rows) {
      // Strips of nearly equal height, since a short one could not keep the multipliers busy.
      strip.rows = DivideUp(end - row, DivideUp(end - row, kIntegerStripRows));
      for (int64_t i = 0; i < strip.rows; ++i) {
        int16_t* a = reinterpret_cast<int16_t*>(own) + i * strip.a_stride;
        widen(row + i, a);
        a[depth_] = 0;
      }
      strip.c = c + row * strip.c_stride;
      kernels_->integer->multiply(strip);
    }
  }

 private:
  /// A strip of no rows, for the block of columns that starts at `column`.
  IntegerStrip PrepareColumns(int64_t column, const IntegerOperands& operands, std::byte* scratch) const;
  int64_t WidenedStride() const;
  int64_t WidenedBytes() const;

  const Kernels* kernels_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  size_t scratch_per_worker_;
};

}  // namespace plait::cpu
