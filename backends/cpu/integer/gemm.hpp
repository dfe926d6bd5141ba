/// Packs the weights of an exact product, and cuts it into tasks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/integer/quantized.hpp"

namespace plait::cpu {

/// Elements of type i8 or u8, with any strides.
struct ByteMatrix {
  const uint8_t* data = nullptr;
  bool is_signed = false;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  /// As packed weights are.
  int8_t Signed(int64_t row, int64_t column) const {
    return static_cast<int8_t>(data[row * row_stride + column * column_stride] ^
                               (is_signed ? 0 : kUnsignedShift));
  }
};

/// The bytes of one packed matrix, or of its first columns.
int64_t PackedBytes(const Kernels& kernels, int64_t depth, int64_t columns);

/// Packs `count` constant matrices that follow one another, of which `b` is the first. Returns null if they
/// are not constant, or are empty.
const int8_t* PackConstant(const Offer& offer, const ByteMatrix& b, int64_t count, int64_t depth,
                           int64_t columns);

/// A matrix product or a convolution of integers, with exact sums or with scaled ones as its result.
class IntegerProduct : public Workload {
 public:
  IntegerProduct(const Offer& offer, std::string_view family, const int8_t* packed);

  bool OwnsInput(size_t input) const final { return input == 1 && packed_ != nullptr; }

  /// Whether the sums of a node are sure to be those of its definition.
  static bool IsExact(const NodeInfo& node, Dim depth);

 protected:
  /// Null if the weights are not constant.
  const int8_t* Packed() const { return packed_; }
  /// The position of the zero point of x. That of the weights follows.
  size_t FirstZeroPoint() const { return first_zero_point_; }
  /// All but A, B and the strides between rows, from the first element of the output.
  IntegerBlock BlockOf(const WorkingMemDescriptor& tensors) const;
  /// Applies the activation of real results that were just stored.
  void Activate(const ProductEnd& end, int64_t rows, int64_t columns) const;

 private:
  const int8_t* packed_;
  bool is_scaled_;
  size_t first_zero_point_;
  bool has_weight_zero_points_;
  UnaryFunction activation_;
};

// These move on to the part that starts here. They leave A and B alone.
void Advance(ProductEnd& end, int64_t row, int64_t column);
void Advance(IntegerBlock& block, int64_t row, int64_t column);

class IntegerGemm {
 public:
  struct Sizes {
    IntegerType a_type;
    int64_t rows;
    int64_t all_rows;  ///< Of every matrix. With smaller sizes, they might all be in one.
    int64_t depth;
    int64_t columns;
    int64_t gathered_bytes = 0;  ///< For each row of A, if the caller needs room to put it together.
  };

  struct Task {
    int64_t first_row;
    std::byte* gathered;
  };

  IntegerGemm(const Kernels& kernels, const Sizes& sizes, bool is_packed, size_t workers);

  int64_t Tasks() const { return row_blocks_ * column_blocks_; }
  /// In the measure of kTaskCost.
  int64_t TaskCost() const;
  /// It never grows when a size shrinks, but for those of packed weights.
  size_t ScratchBytes(size_t workers) const {
    return workers * (factor_bytes_ + gathered_bytes_ + panel_bytes_);
  }

  /// Narrows the whole product down to one task, which still lacks its A. If it has no panels, the task's
  /// columns of `b` are packed.
  Task Prepare(int64_t task, ByteMatrix b, void* scratch, size_t worker, IntegerBlock& block) const;

 private:
  const Kernels* kernels_;
  Sizes sizes_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  // The parts of a worker's scratch.
  size_t factor_bytes_;
  size_t gathered_bytes_;
  size_t panel_bytes_;
};

}  // namespace plait::cpu
