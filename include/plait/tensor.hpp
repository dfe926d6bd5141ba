#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <plait/error.hpp>

namespace plait {

/// The values are stored in `.plait` files. Four-bit elements are packed low half first.
enum class DataType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kInt4,
  kUInt4,
};

/// 0 for a number that is no DataType.
constexpr size_t BitsOf(DataType type) noexcept {
  constexpr uint8_t kBits[] = {32, 64, 16, 16, 8, 8, 16, 32, 64, 8, 16, 32, 64, 4, 4};
  return static_cast<size_t>(type) < sizeof(kBits) ? kBits[static_cast<size_t>(type)] : 0;
}

/// "f32", "i64", "bool" and so on.
PLAIT_API std::string_view ToString(DataType type) noexcept;

template <class T>
consteval DataType DataTypeOf() {
  using enum DataType;
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no tensor has elements of this type");
  if (std::is_same_v<std::remove_cv_t<T>, bool>) {
    return kBool;
  }
  if (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? kFloat32 : kFloat64;
  }
  if (std::is_signed_v<T>) {
    return sizeof(T) == 1 ? kInt8 : sizeof(T) == 2 ? kInt16 : sizeof(T) == 4 ? kInt32 : kInt64;
  }
  return sizeof(T) == 1 ? kUInt8 : sizeof(T) == 2 ? kUInt16 : sizeof(T) == 4 ? kUInt32 : kUInt64;
}

inline constexpr size_t kMaxRank = 8;

/// Stands for a size that is not fixed, where a comment allows it.
inline constexpr int64_t kDynamic = -1;

/// One integer for each axis. It never allocates; more than kMaxRank axes are an error.
class PLAIT_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes);
  static Shape Filled(size_t rank, int64_t size);

  size_t Rank() const { return rank_; }
  /// The product of the sizes. Throws if one is negative or the product overflows.
  int64_t Elements() const;
  void Append(int64_t size);

  // These do not check that there is such an axis.
  int64_t& operator[](size_t axis) { return sizes_[axis]; }
  int64_t operator[](size_t axis) const { return sizes_[axis]; }
  int64_t Back() const { return sizes_[rank_ - 1]; }
  int64_t* begin() { return sizes_.data(); }
  int64_t* end() { return sizes_.data() + rank_; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  size_t rank_ = 0;
};

/// "[1,3,?,?]".
PLAIT_API std::string ToString(const Shape& shape);

/// The bytes of a dense tensor. Throws if they overflow.
PLAIT_API size_t ByteSize(DataType type, const Shape& shape);

/// A dense row-major tensor that somebody else owns, aligned to its element size.
struct TensorView {
  std::string_view name{};  ///< Empty to match a network's input by position.
  DataType type = DataType::kFloat32;
  Shape shape{};
  const void* data = nullptr;
  size_t byte_size = 0;
  /// The backend in whose memory it lies, such as "cuda"; empty for the host's. Only the inputs of a run may
  /// lie on a device.
  std::string_view device{};

  template <std::ranges::contiguous_range Range>
  static TensorView Of(std::string_view name, const Shape& shape, const Range& values) {
    using T = std::ranges::range_value_t<Range>;
    return {name, DataTypeOf<T>(), shape, std::data(values), std::size(values) * sizeof(T)};
  }
};

/// The caller's memory for one result. It may be larger than needed, and overlaps no other tensor of the run.
struct OutputBuffer {
  std::string_view name{};  ///< Empty to match a network's output by position.
  DataType type = DataType::kFloat32;
  void* data = nullptr;
  size_t byte_size = 0;
  Shape shape{};              ///< Written by the run.
  std::string_view device{};  ///< As in TensorView.

  template <std::ranges::contiguous_range Range>
  static OutputBuffer Of(std::string_view name, Range& values) {
    using T = std::ranges::range_value_t<Range>;
    return {name, DataTypeOf<T>(), std::data(values), std::size(values) * sizeof(T), {}};
  }
};

/// A dense row-major tensor that owns its memory, and depends on no handle, network or runtime.
class PLAIT_API Tensor {
 public:
  /// The elements start as zeros.
  Tensor(std::string name, DataType type, const Shape& shape);
  Tensor(Tensor&&) noexcept = default;
  Tensor& operator=(Tensor&&) noexcept = default;

  const std::string& Name() const { return name_; }
  DataType Type() const { return type_; }
  const Shape& GetShape() const { return shape_; }
  size_t Bytes() const { return byte_size_; }
  void* Data() { return data_.get(); }
  const void* Data() const { return data_.get(); }
  TensorView View() const { return {name_, type_, shape_, data_.get(), byte_size_}; }

  /// The elements. Throws unless T is their type.
  template <class T>
  std::span<T> As() {
    CheckType(DataTypeOf<T>());
    return {static_cast<T*>(Data()), byte_size_ / sizeof(T)};
  }
  template <class T>
  std::span<const T> As() const {
    CheckType(DataTypeOf<T>());
    return {static_cast<const T*>(Data()), byte_size_ / sizeof(T)};
  }

 private:
  void CheckType(DataType type) const;

  std::string name_;
  DataType type_;
  Shape shape_;
  size_t byte_size_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace plait
