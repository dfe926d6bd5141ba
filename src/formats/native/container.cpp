#include "formats/native/container.hpp"

#include <bit>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "os/file.hpp"

namespace plait::native {
namespace {

static_assert(std::endian::native == std::endian::little, "headers and weights are used as they are stored");
static_assert(sizeof(Header) == 40);

constexpr size_t kFlatbufferPrefix = offsetof(Header, format_version);
constexpr size_t kGap = sizeof(Header) - kFlatbufferPrefix;
static_assert(kGap % alignof(uint64_t) == 0, "the gap must keep the flatbuffer's fields aligned");

// Flatbuffers has signed 32-bit offsets.
constexpr size_t kLargestGraph = INT32_MAX - 1;

}  // namespace

std::optional<Sections> SectionsOf(const Header& header, size_t file_size) {
  const size_t weights_begin = RoundUp<size_t>(header.graph_end, kBufferAlignment);
  if (header.graph_end < sizeof(header) || header.graph_end > kLargestGraph || weights_begin > file_size) {
    return std::nullopt;
  }
  return Sections{header.graph_end, weights_begin};
}

Sections OpenContainer(const FilePieces& file) {
  Header header{};
  if (file.Size() < sizeof(header)) {
    Fail(ErrorCode::kMalformedModel, "the file is cut short: it ends inside its header");
  }
  const Bytes header_bytes = file.Part(0, sizeof(header)).Span();
  std::memcpy(&header, header_bytes.data(), sizeof(header));
  if (header.format_version != kFormatVersion) {
    Fail(ErrorCode::kUnsupported, "the file has format version {}, and this plait reads version {}",
         header.format_version, kFormatVersion);
  }
  if (header.file_size != file.Size()) {
    Fail(ErrorCode::kMalformedModel, "the file is {}: it has {} bytes, and its header says {}",
         file.Size() < header.file_size ? "cut short" : "too long", file.Size(), header.file_size);
  }
  std::vector<Bytes> pieces = file.Spans();
  pieces.front() = pieces.front().subspan(sizeof(header));
  pieces.insert(pieces.begin(), header_bytes.first(offsetof(Header, digest)));
  if (header.digest != DigestOf(pieces)) {
    Fail(ErrorCode::kMalformedModel, "the file is damaged: its content does not match its digest");
  }
  const std::optional<Sections> sections = SectionsOf(header, file.Size());
  if (!sections) {
    Fail(ErrorCode::kMalformedModel, "the graph cannot end at byte {}", header.graph_end);
  }
  return *sections;
}

void WriteContainer(const std::filesystem::path& path, Bytes flatbuffer, const std::vector<Bytes>& buffers) {
  static constexpr std::array<std::byte, kBufferAlignment> kZeros{};
  Header header{};
  std::memcpy(&header, flatbuffer.data(), kFlatbufferPrefix);
  header.root_offset += kGap;
  header.format_version = kFormatVersion;
  header.graph_end = static_cast<uint32_t>(flatbuffer.size() + kGap);
  header.file_size = sizeof(header);

  const Bytes header_bytes = std::as_bytes(std::span(&header, 1));
  std::vector<Bytes> pieces = {header_bytes.first(offsetof(Header, digest))};
  const auto append_padded = [&](Bytes piece) {
    const size_t end = header.file_size + piece.size();
    header.file_size = RoundUp(end, kBufferAlignment);
    pieces.push_back(piece);
    pieces.push_back(Bytes(kZeros).first(header.file_size - end));
  };
  append_padded(flatbuffer.subspan(kFlatbufferPrefix));
  for (const Bytes buffer : buffers) {
    append_padded(buffer);
  }
  header.digest = DigestOf(pieces);
  pieces.front() = header_bytes;
  os::ReplaceFile(path, pieces);
}

}  // namespace plait::native
