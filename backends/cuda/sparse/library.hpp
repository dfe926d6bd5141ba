/// What workloads ask of cuSPARSE and cuSPARSELt. Every address is aligned to 256 bytes, every dense matrix
/// is row-major, and no size is 0.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <plait/tensor.hpp>

namespace plait::cuda {

struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;

  bool operator==(const Workspace&) const = default;
};

/// A matrix as cuSPARSE may trust it: indices in range, in order by row and column, and no duplicates.
struct CompactMatrix {
  DataType type = DataType::kFloat32;  ///< Or f64.
  DataType index = DataType::kInt32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t entries = 0;
  void* values = nullptr;
  void* column_indices = nullptr;
  void* row_indices = nullptr;
  void* offsets = nullptr;  ///< Only where they are needed: for kSampled and SparseSparseProduct.

  bool operator==(const CompactMatrix&) const = default;
};

struct SparseProduct {
  enum Kind {
    kVector,   ///< by_row = matrix by_column, with a width of 1.
    kMatrix,   ///< by_row = matrix by_column.
    kSampled,  ///< The matrix's values become those of by_row by_column'.
  };

  Kind kind = kMatrix;
  CompactMatrix matrix;
  int64_t width = 1;
  void* by_row = nullptr;           ///< [rows, width]
  const void* by_column = nullptr;  ///< [columns, width]
  Workspace workspace{};

  bool operator==(const SparseProduct&) const = default;
};

/// y = a b, where y is expected to have `entries` entries.
struct SparseSparseProduct {
  CompactMatrix a;
  CompactMatrix b;
  CompactMatrix y;
  Workspace workspace{};
};

/// y = a b, all dense and of f16 or bf16, where at most two of each four neighbours in a row of `a` are not
/// 0.
struct StructuredProduct {
  /// Of the sizes: rows and depth, and columns.
  static constexpr int64_t kTile = 16;
  static constexpr int64_t kColumnTile = 8;

  DataType type = DataType::kFloat16;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  const void* a = nullptr;
  const void* b = nullptr;
  void* y = nullptr;
  Workspace workspace{};

  bool operator==(const StructuredProduct&) const = default;
};

/// For loading and planning, from any thread. No address of a product is looked at.
class ISparseLibrary {
 public:
  virtual size_t WorkspaceFor(const SparseProduct& product) const = 0;
  /// Loads cuSPARSELt if need be. False if it is missing or does not take the device.
  virtual bool HasStructuredProducts() const = 0;
  /// Nothing if it does not take this one.
  virtual std::optional<size_t> WorkspaceFor(const StructuredProduct& product) const = 0;

 protected:
  ~ISparseLibrary() = default;
};

}  // namespace plait::cuda
