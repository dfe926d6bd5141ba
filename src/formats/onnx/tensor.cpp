#include "formats/onnx/tensor.hpp"

#include <algorithm>
#include <array>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/onnx/external_data.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

struct ElementType {
  std::string_view name;
  std::optional<DataType> type;
};

// In the order of TensorProto.DataType, from 1.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"float", DataType::kFloat32},
    {"uint8", DataType::kUInt8},
    {"int8", DataType::kInt8},
    {"uint16", DataType::kUInt16},
    {"int16", DataType::kInt16},
    {"int32", DataType::kInt32},
    {"int64", DataType::kInt64},
    {"string"},
    {"bool", DataType::kBool},
    {"float16", DataType::kFloat16},
    {"double", DataType::kFloat64},
    {"uint32", DataType::kUInt32},
    {"uint64", DataType::kUInt64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DataType::kBFloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", DataType::kUInt4},
    {"int4", DataType::kInt4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

/// An integer holds the bits of one element, or of two 4-bit ones.
template <class T>
SharedBytes TypedData(const TensorProto& tensor, size_t count, size_t width, const ByteSource& allocate) {
  std::shared_ptr<std::byte> data = allocate(count * width);
  CopyNumbers<T>(tensor, width, data.get());
  return {std::move(data), count * width};
}

SharedBytes InlineData(const TensorProto& tensor, DataType type, const TensorSource& source) {
  const size_t width = DivideUp<size_t>(BitsOf(type), 8);
  if (tensor.raw_data) {
    const std::span<const std::byte> raw = std::as_bytes(std::span(*tensor.raw_data));
    const bool is_aligned = reinterpret_cast<uintptr_t>(raw.data()) % width == 0;
    return is_aligned ? source.file.Part(source.file.OffsetOf(raw.data()), raw.size())
                      : SharedBytes::CopyOf(raw, source.allocate);
  }
  switch (type) {
    case DataType::kFloat32:
      return TypedData<float>(tensor, tensor.floats, width, source.allocate);
    case DataType::kFloat64:
      return TypedData<double>(tensor, tensor.doubles, width, source.allocate);
    default:
      return TypedData<int64_t>(tensor, tensor.integers, width, source.allocate);
  }
}

SharedBytes ExternalData(const TensorProto& tensor, size_t size, TensorSource& source) {
  SharedBytes bytes = ReadExternalData(tensor.external_data, size, source.data_folder, source.allocate);
  source.external_digests[source.file.OffsetOf(tensor.message.data())] = DigestOf(bytes.Span());
  return bytes;
}

/// Kernels may rely on true being 1.
SharedBytes CanonicalBooleans(const SharedBytes& bytes, const ByteSource& allocate) {
  std::shared_ptr<std::byte> data = allocate(bytes.size);
  std::ranges::transform(bytes.Span(), data.get(),
                         [](std::byte element) { return std::min(element, std::byte{1}); });
  return {std::move(data), bytes.size};
}

struct Elements {
  DataType type;
  Shape shape;
  std::shared_ptr<const std::byte> data;
};

Elements ReadDense(const TensorProto& tensor, TensorSource& source) {
  const DataType type = ElementTypeOf(tensor.data_type);
  const Shape shape(tensor.dims);
  const size_t size = ByteSize(type, shape);
  const SharedBytes bytes =
      tensor.is_external ? ExternalData(tensor, size, source) : InlineData(tensor, type, source);
  if (bytes.size != size) {
    Fail(kMalformed, "{}{} needs {} bytes, and its data has {}", ToString(type), ToString(shape), size,
         bytes.size);
  }
  return {type, shape, type == DataType::kBool ? CanonicalBooleans(bytes, source.allocate).data : bytes.data};
}

/// Where one value of a sparse tensor lies among the dense elements. `extents` has a size for each of its
/// indices.
int64_t PlaceOf(const Elements& indices, int64_t value, const Shape& extents) {
  const auto rank = static_cast<int64_t>(extents.Rank());
  const auto index_at = [&](int64_t axis) {
    return LoadInt(indices.type, indices.data.get(), value * rank + axis);
  };
  int64_t place = 0;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t index = index_at(axis);
    if (index < 0 || index >= extents[axis]) {
      Fail(kMalformed, "value {}{} has the index {}, which is out of range for the size {}", value,
           rank > 1 ? Format(", in row {}, along axis {},", index_at(0), axis) : "", index, extents[axis]);
    }
    place = place * extents[axis] + index;
  }
  return place;
}

/// The values of a sparse tensor, and their places as i64.
std::pair<Elements, Elements> ReadEntries(const TensorProto& tensor, TensorSource& source) {
  const Elements values = ReadDense(tensor.sparse_parts[0], source);
  const Elements indices = ReadDense(tensor.sparse_parts[1], source);
  const Shape shape(tensor.dims);
  const int64_t count = values.shape.Elements();
  const bool is_linear = indices.shape == Shape{count};
  if (!IsInteger(indices.type) || values.shape.Rank() != 1 ||
      (!is_linear && indices.shape != Shape{count, std::ssize(tensor.dims)})) {
    Fail(kMalformed, "a sparse tensor of shape {} cannot have values {} and indices {}{}", ToString(shape),
         ToString(values.shape), ToString(indices.type), ToString(indices.shape));
  }
  const int64_t elements = shape.Elements();
  const Shape extents = is_linear ? Shape{elements} : shape;
  const std::shared_ptr<std::byte> bytes = source.allocate(2 * count * sizeof(int64_t));
  const std::span places(reinterpret_cast<int64_t*>(bytes.get()), count);
  const std::span sorted(places.data() + count, count);
  for (int64_t value = 0; value < count; ++value) {
    sorted[value] = places[value] = PlaceOf(indices, value, extents);
  }
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    const int64_t row_length = shape.Rank() > 1 ? elements / shape[0] : elements;
    Fail(kMalformed, "a sparse tensor gives element {} of its row {} twice, which ONNX forbids",
         *twice % row_length, *twice / row_length);
  }
  return {values, {DataType::kInt64, {count}, bytes}};
}

Elements ReadSparse(const TensorProto& tensor, TensorSource& source) {
  const auto [values, places] = ReadEntries(tensor, source);
  const Shape shape(tensor.dims);
  const std::shared_ptr<std::byte> dense = source.allocate(ByteSize(values.type, shape));
  for (int64_t value = 0; value < places.shape[0]; ++value) {
    const int64_t place = LoadInt(places.type, places.data.get(), value);
    if (IsFloat(values.type)) {
      StoreFloat(values.type, dense.get(), place, LoadFloat(values.type, values.data.get(), value));
    } else {
      StoreInt(values.type, dense.get(), place, LoadInt(values.type, values.data.get(), value));
    }
  }
  return {values.type, shape, dense};
}

}  // namespace

DataType ElementTypeOf(int64_t code) {
  if (code <= 0) {
    Fail(kMalformed, "the element type is missing");
  }
  if (code > std::ssize(kElementTypes)) {
    Fail(ErrorCode::kUnsupported, "element type {} is not supported", code);
  }
  const ElementType& element = kElementTypes[code - 1];
  if (!element.type) {
    Fail(ErrorCode::kUnsupported, "element type {} is not supported", element.name);
  }
  return *element.type;
}

OperandType DeclaredType(const ValueInfoProto& value) {
  if (!value.other_kind.empty()) {
    Fail(ErrorCode::kUnsupported, "it is {}, which is not supported", value.other_kind);
  }
  ValueType type{.element = ElementTypeOf(value.element_type)};
  if (value.dims) {
    type.dims.emplace();
    for (const int64_t size : Shape(*value.dims)) {
      type.dims->push_back(size >= 0 ? Dim(size) : Dim::Dynamic());
    }
  }
  return {.tensor = std::move(type), .is_sequence = value.is_sequence, .is_optional = value.is_optional};
}

Digest IdentityOf(const TensorSource& source) {
  std::vector<std::span<const std::byte>> pieces = source.file.Spans();
  for (const auto& [place, digest] : source.external_digests) {
    pieces.emplace_back(std::as_bytes(std::span(digest)));
  }
  return DigestOf(pieces);
}

Value AddConstant(GraphBuilder& builder, const TensorProto& tensor, TensorSource& source) {
  const Elements elements =
      tensor.sparse_parts.empty() ? ReadDense(tensor, source) : ReadSparse(tensor, source);
  return builder.Constant(elements.type, elements.shape, elements.data);
}

bool IsHugeMatrix(const TensorProto& tensor) {
  // Anything smaller or fuller is a pruned layer's weight, whose kernel is chosen at load.
  constexpr int64_t kLeastElements = int64_t{1} << 24;
  constexpr int64_t kLeastElementsPerEntry = 100;
  if (tensor.sparse_parts.empty() || tensor.dims.size() != 2) {
    return false;
  }
  const TensorProto& values = tensor.sparse_parts[0];
  const DataType type = ElementTypeOf(values.data_type);
  const int64_t elements = Shape(tensor.dims).Elements();
  return type != DataType::kBool && BitsOf(type) >= 8 && elements > kLeastElements &&
         elements / kLeastElementsPerEntry > Shape(values.dims).Elements();
}

SparseMatrix ReadHugeMatrix(const TensorProto& tensor, bool is_transposed, TensorSource& source) {
  const auto [values, places] = ReadEntries(tensor, source);
  const int64_t count = places.shape[0];
  const std::shared_ptr<std::byte> bytes = source.allocate(2 * count * sizeof(int64_t));
  std::span rows(reinterpret_cast<int64_t*>(bytes.get()), count);
  std::span columns(rows.data() + count, count);
  int64_t height = tensor.dims[0];
  int64_t width = tensor.dims[1];
  for (int64_t entry = 0; entry < count; ++entry) {
    const int64_t place = LoadInt(places.type, places.data.get(), entry);
    rows[entry] = place / width;
    columns[entry] = place % width;
  }
  if (is_transposed) {
    std::swap(rows, columns);
    std::swap(height, width);
  }
  const SparseView entries{
      SparseFormat::kCoo,
      height,
      width,
      {{}, values.type, values.shape, values.data.get(), ByteSize(values.type, values.shape)},
      TensorView::Of({}, {count}, columns),
      TensorView::Of({}, {count}, rows)};
  const bool is_narrow = std::max({height, width, count}) <= INT32_MAX;
  // Offsets for far more rows than entries would let a tiny file take any amount of memory.
  constexpr int64_t kHarmlessRows = int64_t{1} << 20;
  const SparseFormat format =
      height <= std::max(count, kHarmlessRows) ? SparseFormat::kCsr : SparseFormat::kCoo;
  return ToSparse(entries, {format, is_narrow ? DataType::kInt32 : DataType::kInt64});
}

}  // namespace plait::onnx
