/// Cuts a matrix product into tasks, and each task into blocks whose weights stay in the L2 cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/workload.hpp"

namespace plait::cpu {

struct QuantizedPanels;

/// The elements of one packed matrix.
int64_t PackedSize(const Kernels& kernels, int64_t depth, int64_t columns);

/// Packs `count` constant matrices that follow one another, of which `b` is the first. Returns null if they
/// are not constant, or are empty.
const float* PackConstant(const Offer& offer, const Matrix& b, int64_t count, int64_t depth, int64_t columns);

struct GemmShape {
  int64_t rows;
  int64_t columns;
  // A row of A is this many runs of contiguous elements, and a block takes whole runs or a part of one.
  int64_t run_length;
  int64_t runs = 1;
  int64_t max_block_depth = kMaxBlockDepth;
  size_t workers = 1;  ///< Among which the tasks should share out evenly.
};

struct GemmOperands {
  const float* packed;  ///< Null if B is to be packed from `b` or `quantized`, block by block.
  Matrix b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
  const QuantizedPanels* quantized = nullptr;
};

/// A part of the result. Its first column is the first of a panel.
struct GemmRegion {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

class Gemm {
 public:
  Gemm(const Kernels& kernels, const GemmShape& shape, bool is_packed);

  int64_t Tasks() const { return row_blocks_ * column_blocks_; }
  /// In the measure of kTaskCost.
  int64_t TaskCost() const;
  /// It never grows when a size shrinks.
  size_t ScratchBytes(size_t workers) const { return workers * scratch_per_worker_ * sizeof(float); }
  float* ScratchOf(void* scratch, size_t worker) const {
    return static_cast<float*>(scratch) + worker * scratch_per_worker_;
  }

  /// One task, where A is a matrix.
  void Multiply(int64_t task, const float* a, int64_t a_stride, const GemmOperands& operands,
                float* scratch) const;
  /// One task, where A is the patches of an image. `patches` has the input, the axes and row 0's pixel.
  void Convolve(int64_t task, const Patches& patches, const GemmOperands& operands, float* scratch) const {
    Convolve(RegionOf(task), patches, operands, scratch);
  }
  /// The same for any region, if B is packed.
  void Convolve(const GemmRegion& region, const Patches& patches, const GemmOperands& operands,
                float* scratch) const;

 private:
  /// The part of A that one block reads.
  struct Part {
    int64_t first_row;
    int64_t first_run;
    int64_t runs;
    int64_t offset;  ///< Into each run.
    int64_t length;
  };

  GemmRegion RegionOf(int64_t task) const;
  template <class Kernel>
  void ForEachBlock(const GemmRegion& region, const GemmOperands& operands, float* scratch,
                    const Kernel& kernel) const;
  void SetWeights(ProductBlock& block, const GemmOperands& operands, int64_t column, int64_t first,
                  int64_t size, float* scratch) const;
  int64_t Depth() const { return shape_.runs * shape_.run_length; }

  const Kernels* kernels_;
  GemmShape shape_;
  int64_t block_length_;
  int64_t block_runs_;
  int64_t block_columns_;
  int64_t block_rows_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  size_t scratch_per_worker_;
};

}  // namespace plait::cpu
