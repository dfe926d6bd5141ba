#include "files/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "errors.hpp"
#include "text/format.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;  // After the major and minor version.
constexpr bool kLittleEndian = std::endian::native == std::endian::little;

struct NpyType {
  std::string_view code;
  DataType type;
};

constexpr auto kTypes = std::to_array<NpyType>({
    {"f2", DataType::kFloat16},
    {"f4", DataType::kFloat32},
    {"f8", DataType::kFloat64},
    {"i1", DataType::kInt8},
    {"i2", DataType::kInt16},
    {"i4", DataType::kInt32},
    {"i8", DataType::kInt64},
    {"u1", DataType::kUInt8},
    {"u2", DataType::kUInt16},
    {"u4", DataType::kUInt32},
    {"u8", DataType::kUInt64},
    {"b1", DataType::kBool},
});

struct Header {
  DataType type = DataType::kFloat32;
  bool swap_bytes = false;
  bool fortran_order = false;
  Shape shape;
};

/// What follows `key` in the header, which is a Python dictionary with three keys.
std::string_view ValueOf(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  if (colon == std::string_view::npos) {
    FailInput("its .npy header has no '{}'", key);
  }
  return Trim(dictionary.substr(colon + 1));
}

void ParseType(std::string_view value, Header& header) {
  if (!value.starts_with('\'') && !value.starts_with('"')) {
    FailInput("it holds records; save a plain array of numbers");
  }
  const std::string_view description = value.substr(1, value.find(value[0], 1) - 1);
  const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto known = std::ranges::find(kTypes, code, &NpyType::code);
  if (known == kTypes.end()) {
    FailInput("its elements are of type {}; save an array of floats, integers or bools", Quoted(description));
  }
  header.type = known->type;
  header.swap_bytes = description.starts_with(kLittleEndian ? '>' : '<');
}

Shape ParseTuple(std::string_view value) {
  const size_t close = value.find(')');
  if (!value.starts_with('(') || close == std::string_view::npos) {
    FailInput("the shape in its .npy header is not a tuple");
  }
  std::vector<std::string_view> parts = Split(value.substr(1, close - 1), ",");
  if (Trim(parts.back()).empty()) {
    parts.pop_back();
  }
  if (parts.size() > kMaxRank) {
    FailInput("it has {} axes, and a tensor has at most {}", parts.size(), kMaxRank);
  }
  Shape shape;
  for (const std::string_view part : parts) {
    // Python 2 wrote an L after a long integer.
    const std::optional<int64_t> size =
        ParseInteger(part.substr(0, part.size() - (part.ends_with('L') ? 1 : 0)));
    if (!size || *size < 0) {
      FailInput("its .npy header has the size {}", Quoted(Trim(part)));
    }
    shape.Append(*size);
  }
  return shape;
}

Header ParseHeader(std::string_view dictionary) {
  Header header;
  ParseType(ValueOf(dictionary, "descr"), header);
  const std::string_view order = ValueOf(dictionary, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!header.fortran_order && !order.starts_with("False")) {
    FailInput("'fortran_order' in its .npy header is neither True nor False");
  }
  header.shape = ParseTuple(ValueOf(dictionary, "shape"));
  return header;
}

std::string_view Take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) {
    FailInput("it is cut short inside its .npy header");
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

/// Leaves the elements in `bytes`.
std::string_view TakeDictionary(std::string_view& bytes) {
  const int version = static_cast<uint8_t>(Take(bytes, kLengthOffset)[kMagic.size()]);
  if (version < 1 || version > 3) {
    FailInput("it is version {} of the .npy format; versions 1 to 3 can be read", version);
  }
  const std::string_view little_endian = Take(bytes, version == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = 0; i < little_endian.size(); ++i) {
    length |= size_t{static_cast<uint8_t>(little_endian[i])} << (8 * i);
  }
  return Take(bytes, length);
}

/// Where row-major element `position` lies in an array whose first axis is the fastest.
size_t FortranPosition(size_t position, const Shape& shape) {
  size_t result = 0;
  for (size_t axis = shape.Rank(); axis-- > 0;) {
    const auto size = static_cast<size_t>(shape[axis]);
    result = result * size + position % size;
    position /= size;
  }
  return result;
}

}  // namespace

bool IsNpy(std::string_view bytes) {
  return bytes.starts_with(kMagic);
}

Tensor DecodeNpy(std::string_view bytes, std::string name) {
  if (!IsNpy(bytes)) {
    FailInput("it is not a .npy file");
  }
  const Header header = ParseHeader(TakeDictionary(bytes));
  const size_t expected = ByteSize(header.type, header.shape);
  if (bytes.size() != expected) {
    FailInput("it {}: {} takes {} bytes, but {} follow the header",
              bytes.size() < expected ? "is cut short" : "holds more than one array",
              TypeAndShape(header.type, header.shape), expected, bytes.size());
  }
  Tensor tensor(std::move(name), header.type, header.shape);
  const size_t width = BitsOf(header.type) / 8;
  for (size_t position = 0; position < expected / width; ++position) {
    char* element = static_cast<char*>(tensor.Data()) + position * width;
    bytes.copy(element, width,
               (header.fortran_order ? FortranPosition(position, header.shape) : position) * width);
    if (header.swap_bytes) {
      std::reverse(element, element + width);
    }
    // To NumPy any byte but 0 is true.
    if (header.type == DataType::kBool) {
      *element = *element != 0 ? 1 : 0;
    }
  }
  return tensor;
}

DataType NpyTypeFor(DataType type) {
  switch (type) {
    case DataType::kBFloat16:
      return DataType::kFloat32;
    case DataType::kInt4:
      return DataType::kInt8;
    case DataType::kUInt4:
      return DataType::kUInt8;
    default:
      return type;
  }
}

std::string EncodeNpy(const TensorView& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefixBytes = kLengthOffset + 2;
  const auto known = std::ranges::find(kTypes, tensor.type, &NpyType::type);
  if (known == kTypes.end()) {
    FailInput("a .npy file cannot hold {}", ToString(tensor.type));
  }
  std::string sizes;
  for (const int64_t size : tensor.shape) {
    sizes += Format("{},", size);
  }
  std::string dictionary = Format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({})}}",
                                  kLittleEndian ? '<' : '>', known->code, sizes);
  dictionary.append(kAlignment - 1 - (kPrefixBytes + dictionary.size()) % kAlignment, ' ');
  dictionary += '\n';
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(dictionary.size() & 0xff), static_cast<char>(dictionary.size() >> 8)};
  return bytes.append(dictionary).append(static_cast<const char*>(tensor.data), tensor.byte_size);
}

}  // namespace plait::runner
