#include "formats/state_file.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "core/digest.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"

namespace plait {
namespace {

using Bytes = std::span<const std::byte>;

constexpr auto kInvalid = ErrorCode::kInvalidArgument;
constexpr std::array<char, 4> kIdentifier = {'P', 'L', 'S', 'T'};
constexpr uint32_t kFormatVersion = 1;

/// The same in every version, so that damage can be told from a newer version.
struct Header {
  std::array<char, 4> identifier;
  uint32_t format_version;
  uint64_t size;
  Digest digest;  ///< Of all the other bytes.
};

/// It is followed by the sizes, the name and the elements.
struct Record {
  uint32_t type;
  uint32_t rank;
  uint64_t name_size;
};

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");
static_assert(sizeof(Header) == 32 && sizeof(Record) == 16);

template <class T>
Bytes BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

Digest DigestOfState(Bytes saved) {
  return DigestOf({{saved.first(offsetof(Header, digest)), saved.subspan(sizeof(Header))}});
}

std::string Hexadecimal(const Digest& digest) {
  return Join(
      digest, [](uint8_t byte) { return Format("{:02x}", byte); }, "");
}

class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}

  bool AtEnd() const { return rest_.empty(); }

  Bytes Take(uint64_t size) {
    if (size > rest_.size()) {
      Fail(kInvalid, "it needs {} more bytes, and has {}", size, rest_.size());
    }
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  template <class T>
  T Read() {
    T value;
    std::memcpy(&value, Take(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  Bytes rest_;
};

void CheckHeader(Bytes saved) {
  const size_t compared = std::min(saved.size(), kIdentifier.size());
  if (!std::ranges::equal(saved.first(compared), BytesOf(kIdentifier).first(compared))) {
    Fail(kInvalid, "these bytes are not a saved state: they do not start with \"PLST\"");
  }
  if (saved.size() < sizeof(Header)) {
    Fail(kInvalid, "the saved state is cut short: it has {} bytes, and ends inside its header", saved.size());
  }
  const auto header = Reader(saved).Read<Header>();
  if (header.size != saved.size()) {
    Fail(kInvalid, "the saved state is {} or damaged: it has {} bytes, and its header says {}",
         saved.size() < header.size ? "cut short" : "too long", saved.size(), header.size);
  }
  if (header.digest != DigestOfState(saved)) {
    Fail(kInvalid, "the saved state is damaged: its content does not match its digest");
  }
  if (header.format_version != kFormatVersion) {
    Fail(kInvalid, "the saved state has format version {}, and this plait reads version {}",
         header.format_version, kFormatVersion);
  }
}

/// Nothing is allocated for elements that are not there.
Tensor ReadTensor(Reader& reader) {
  const auto record = reader.Read<Record>();
  if (record.type > static_cast<uint32_t>(kLastDataType)) {
    Fail(kInvalid, "there is no element type {}", record.type);
  }
  const auto type = static_cast<DataType>(record.type);
  Shape shape;
  for (uint32_t axis = 0; axis < record.rank; ++axis) {
    shape.Append(reader.Read<int64_t>());
  }
  const Bytes name = reader.Take(record.name_size);
  const Bytes elements = reader.Take(ByteSize(type, shape));
  if (type == DataType::kBool &&
      std::ranges::any_of(elements, [](std::byte element) { return element > std::byte{1}; })) {
    Fail(kInvalid, "a bool is neither 0 nor 1");
  }
  Tensor tensor(std::string(reinterpret_cast<const char*>(name.data()), name.size()), type, shape);
  std::ranges::copy(elements, static_cast<std::byte*>(tensor.Data()));
  return tensor;
}

/// Anybody can make a digest to match, so what passed it is still checked.
template <class Read>
auto ReadPart(std::string_view part, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.Code() == ErrorCode::kOutOfMemory) {
      throw;
    }
    Fail(kInvalid, "the saved state is damaged: {}: {}", part, error.what());
  }
}

}  // namespace

std::vector<std::byte> WriteState(const Digest& model, std::span<const TensorView> tensors) {
  Header header{
      .identifier = kIdentifier, .format_version = kFormatVersion, .size = sizeof(Header) + sizeof(model)};
  for (const TensorView& tensor : tensors) {
    const size_t bytes = ByteSize(tensor.type, tensor.shape);
    PLAIT_ASSERT(tensor.byte_size >= bytes && (tensor.data != nullptr || bytes == 0));
    header.size += sizeof(Record) + tensor.shape.Rank() * sizeof(int64_t) + tensor.name.size() + bytes;
  }
  std::vector<std::byte> saved;
  saved.reserve(header.size);
  const auto append = [&](Bytes bytes) { saved.insert(saved.end(), bytes.begin(), bytes.end()); };
  append(BytesOf(header));
  append(BytesOf(model));
  for (const TensorView& tensor : tensors) {
    append(BytesOf(Record{static_cast<uint32_t>(tensor.type), static_cast<uint32_t>(tensor.shape.Rank()),
                          tensor.name.size()}));
    append(std::as_bytes(std::span(tensor.shape.begin(), tensor.shape.end())));
    append(std::as_bytes(std::span(tensor.name)));
    append({static_cast<const std::byte*>(tensor.data), ByteSize(tensor.type, tensor.shape)});
  }
  header.digest = DigestOfState(saved);
  std::ranges::copy(BytesOf(header), saved.begin());
  return saved;
}

std::vector<Tensor> ReadState(const Digest& model, Bytes saved) {
  CheckHeader(saved);
  Reader reader(saved.subspan(sizeof(Header)));
  const Digest owner = ReadPart("its model's identity", [&] { return reader.Read<Digest>(); });
  if (owner != model) {
    Fail(kInvalid, "the state was saved from another model: its identity is {}, and this model's is {}",
         Hexadecimal(owner), Hexadecimal(model));
  }
  std::vector<Tensor> tensors;
  while (!reader.AtEnd()) {
    tensors.push_back(ReadPart(Format("tensor {}", tensors.size()), [&] { return ReadTensor(reader); }));
  }
  return tensors;
}

}  // namespace plait
