#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <plait/tensor.hpp>

namespace plait {

/// A size as far as it is known at load: a constant, or a symbol. Equal symbols are equal at run time.
class Dim {
 public:
  constexpr Dim(int64_t size) : size_(size) {}
  /// A size of which nothing is known. A graph gives each of these a symbol of its own.
  static constexpr Dim Dynamic() { return FromSymbol(kAnonymous); }
  static constexpr Dim FromSymbol(int32_t symbol) {
    Dim dim(kDynamic);
    dim.symbol_ = symbol;
    return dim;
  }

  constexpr bool IsKnown() const { return symbol_ == kNoSymbol; }
  constexpr bool IsAnonymous() const { return symbol_ == kAnonymous; }
  /// kDynamic unless the size is known.
  constexpr int64_t Size() const { return size_; }
  constexpr int32_t Symbol() const { return symbol_; }
  constexpr bool operator==(const Dim&) const = default;

 private:
  static constexpr int32_t kNoSymbol = -1;
  static constexpr int32_t kAnonymous = -2;

  int64_t size_;
  int32_t symbol_ = kNoSymbol;
};

using Dims = std::vector<Dim>;

/// What is known of a value at load.
struct PLAIT_API ValueType {
  DataType element = DataType::kFloat32;
  std::optional<Dims> dims{};  ///< Empty where even the rank is unknown.

  static ValueType Of(DataType element, const Shape& shape);
  /// The shape, if every size is known.
  std::optional<Shape> StaticShape() const;
  bool operator==(const ValueType&) const = default;
};

/// "f32[1,8,?,?]", or "f32[...]" for an unknown rank.
PLAIT_API std::string ToString(const ValueType& type);

/// A sequence, an optional or a sparse matrix enters and leaves a network as several tensors in a row: its
/// elements, then its companions. See docs/onnx.md and docs/sparse.md. The values are stored in `.plait`
/// files.
enum class PortRole : uint8_t {
  kTensor,
  /// i64[items, kMaxRank]: the shape of each item, filled up with -1. The tensor before it is
  /// one-dimensional, and holds the items end to end.
  kItemShapes,
  /// bool[]: whether the tensor or sequence before it is there. If not, its elements mean nothing.
  kPresence,

  // The values of a sparse matrix, in the order of SparseFormat. Its other three parts follow.
  kCooValues,
  kCsrValues,
  kCscValues,
  kBsrValues,
  kTwoOfFourValues,
  kSparseInner,
  kSparseOuter,
  kSparseExtent,
};

/// How a sparse matrix is laid out in its four parts: values, inner indices, outer indices and an extent. The
/// extent is u8[rows, columns, 0]. It has no elements, so the matrix's size is a shape like any other. The
/// two tensors of indices are both i32 or both i64, except for kTwoOfFour.
enum class SparseFormat : uint8_t {
  kCoo,  ///< values[entries], the column of each, the row of each.
  kCsr,  ///< values[entries], the column of each, offsets[rows + 1].
  kCsc,  ///< values[entries], the row of each, offsets[columns + 1].
  kBsr,  ///< values[blocks, height, width], the column of blocks of each, offsets[rows / height + 1].
  /// Two of each four neighbours in a row: values[rows, columns / 2]; their places among the four, ascending,
  /// in two bits each from the lowest up, as u8[rows, columns / 8 rounded up]; and an empty i32[0].
  kTwoOfFour,
};

/// What the integers of a tensor stand for: (integer - zero point) * scale.
struct Quantization {
  std::vector<float> scales{};         ///< One for the whole tensor, or one for each position along `axis`.
  std::vector<int64_t> zero_points{};  ///< As many.
  int64_t axis = 0;

  bool operator==(const Quantization&) const = default;
};

/// An input or an output of a model or a network.
struct TensorInfo {
  std::string name;
  ValueType type;
  std::optional<Shape> max_shape;  ///< For a network's input that was bounded at load.
  PortRole role = PortRole::kTensor;
  std::optional<Quantization> quantization;  ///< If the model says that its integers stand for reals.
};

}  // namespace plait
