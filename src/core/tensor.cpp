#include <array>
#include <cstdlib>
#include <limits>

#include <plait/memory.hpp>
#include <plait/tensor.hpp>
#include <plait/value_type.hpp>

#include "core/arithmetic.hpp"
#include "core/bytes.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "os/pages.hpp"

namespace plait {
namespace {

constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"f32", "f64", "f16", "bf16", "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "i4", "u4"});
static_assert(kTypeNames.size() == static_cast<size_t>(kLastDataType) + 1 && BitsOf(kLastDataType) > 0);

void CheckRank(size_t rank) {
  if (rank > kMaxRank) {
    Fail(ErrorCode::kUnsupported, "a tensor of rank {} is not supported; the most is {}", rank, kMaxRank);
  }
}

std::string SizeToString(int64_t size) {
  return size == kDynamic ? "?" : std::to_string(size);
}

}  // namespace

void FailOverflow() {
  Fail(ErrorCode::kInvalidArgument, "a size does not fit in 64 bits");
}

std::string_view ToString(DataType type) noexcept {
  return type <= kLastDataType ? kTypeNames[static_cast<size_t>(type)] : "invalid";
}

Shape::Shape(std::span<const int64_t> sizes) : rank_(sizes.size()) {
  CheckRank(rank_);
  std::ranges::copy(sizes, sizes_.begin());
}

Shape Shape::Filled(size_t rank, int64_t size) {
  CheckRank(rank);
  Shape shape;
  shape.rank_ = rank;
  std::ranges::fill(shape, size);
  return shape;
}

void Shape::Append(int64_t size) {
  CheckRank(rank_ + 1);
  sizes_[rank_++] = size;
}

int64_t Shape::Elements() const {
  // The other sizes of an empty tensor must not overflow either, since its strides are their products.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : *this) {
    if (size < 0) {
      Fail(ErrorCode::kInvalidArgument, "the shape {} has a negative or unknown size", ToString(*this));
    }
    empty = empty || size == 0;
    product = CheckedMultiply(product, std::max<int64_t>(size, 1));
  }
  return empty ? 0 : product;
}

std::string ToString(const Shape& shape) {
  return "[" + Join(shape, SizeToString, ",") + "]";
}

size_t ByteSize(DataType type, const Shape& shape) {
  const int64_t bits = CheckedMultiply(shape.Elements(), static_cast<int64_t>(BitsOf(type)));
  return static_cast<size_t>(DivideUp<int64_t>(bits, 8));
}

namespace {

/// From the heap, unless it is large: fresh pages cost more than most kernels that fill them, and a caller
/// that runs again has usually freed its last result.
std::shared_ptr<std::byte> AllocateResult(size_t size) {
  constexpr size_t kLargest = size_t{4} << 20;
  if (size > kLargest) {
    // The faults of a rest in small pages can take five times as long as all the huge ones.
    return AllocateBytes(RoundUp(size, os::kHugePage));
  }
  size_t room = size + kMemoryAlignment;
  const std::shared_ptr<void> block(std::calloc(room, 1), std::free);
  void* data = block.get();
  if (data == nullptr) {
    Fail(ErrorCode::kOutOfMemory, "could not allocate {} bytes", size);
  }
  return {block, static_cast<std::byte*>(std::align(kMemoryAlignment, size, data, room))};
}

}  // namespace

Tensor::Tensor(std::string name, DataType type, const Shape& shape)
    : name_(std::move(name)),
      type_(type),
      shape_(shape),
      byte_size_(ByteSize(type, shape)),
      data_(AllocateResult(byte_size_)) {}

void Tensor::CheckType(DataType type) const {
  if (type != type_) {
    Fail(ErrorCode::kInvalidArgument, "tensor {} holds {}, not {}", Quote(name_), ToString(type_),
         ToString(type));
  }
}

ValueType ValueType::Of(DataType element, const Shape& shape) {
  return {element, Dims(shape.begin(), shape.end())};
}

std::optional<Shape> ValueType::StaticShape() const {
  if (!dims || !std::ranges::all_of(*dims, &Dim::IsKnown)) {
    return std::nullopt;
  }
  Shape shape;
  for (const Dim dim : *dims) {
    shape.Append(dim.Size());
  }
  return shape;
}

std::string ToString(const ValueType& type) {
  const std::string dims = type.dims ? Join(
                                           *type.dims, [](Dim dim) { return SizeToString(dim.Size()); }, ",")
                                     : "...";
  return Format("{}[{}]", ToString(type.element), dims);
}

}  // namespace plait
