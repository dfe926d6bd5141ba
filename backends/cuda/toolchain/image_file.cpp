#include "backends/cuda/toolchain/image_file.hpp"

#include <bit>
#include <cstring>

#include "backends/cuda/toolchain/image.hpp"
#include "backends/cuda/toolchain/key.hpp"
#include "core/fail.hpp"
#include "os/file.hpp"

namespace plait::cuda {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::array<char, 4> kIdentifier = {'P', 'L', 'K', 'I'};
constexpr uint32_t kFormatVersion = 1;

/// The image's bytes follow it.
struct Header {
  std::array<char, 4> identifier;
  uint32_t format_version;
  uint64_t image_size;
  Digest key;
  uint32_t kind;
  int32_t major;
  int32_t minor;
  uint32_t architecture_specific;
  Digest digest;  ///< Of all the other bytes.
};

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");
static_assert(sizeof(Header) == 64);

Digest DigestOfFile(const Header& header, std::string_view image) {
  return DigestOf({{std::as_bytes(std::span(&header, 1)).first(offsetof(Header, digest)), BytesOf(image)}});
}

}  // namespace

size_t FileSizeOf(const Image& image) {
  return sizeof(Header) + image.bytes.size();
}

void WriteImageFile(const std::filesystem::path& path, const Digest& key, const Image& image,
                    os::AtLink at_link) {
  Header header{.identifier = kIdentifier,
                .format_version = kFormatVersion,
                .image_size = image.bytes.size(),
                .key = key,
                .kind = static_cast<uint32_t>(image.kind),
                .major = image.capability.major,
                .minor = image.capability.minor,
                .architecture_specific = image.architecture_specific};
  header.digest = DigestOfFile(header, image.bytes);
  os::ReplaceFile(path, std::array<Bytes, 2>{std::as_bytes(std::span(&header, 1)), BytesOf(image.bytes)},
                  at_link);
}

ImageFile ReadImageFile(const std::filesystem::path& path) {
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) {
      Fail(ErrorCode::kInvalidArgument, "{}: {}", path.string(), otherwise);
    }
  };
  const os::InputFile file(path);
  require(file.Size() >= sizeof(Header), "it is cut short, or not a saved image: it ends inside the header");
  Header header{};
  std::memcpy(&header, file.Read(0, sizeof(Header), AllocateBytes).data.get(), sizeof(Header));
  require(header.identifier == kIdentifier, "it is not a saved image: it does not start with \"PLKI\"");
  require(header.format_version == kFormatVersion,
          Format("it is damaged or has format version {}, and this plait reads version {}",
                 header.format_version, kFormatVersion));
  const uint64_t size = file.Size() - sizeof(Header);
  require(size == header.image_size,
          Format("it is {} or damaged: the image has {} bytes, and the header says {}",
                 size < header.image_size ? "cut short" : "too long", size, header.image_size));
  const SharedBytes bytes = file.Read(sizeof(Header), size, AllocateBytes);
  Image image{.kind = static_cast<Image::Kind>(header.kind),
              .capability = {header.major, header.minor},
              .bytes = std::string(reinterpret_cast<const char*>(bytes.data.get()), bytes.size),
              .architecture_specific = header.architecture_specific != 0};
  require(header.digest == DigestOfFile(header, image.bytes),
          "it is damaged: its content does not match its digest");
  try {
    CheckImage(image);
  } catch (const Error& error) {
    Rethrow(error, path.string());
  }
  return {header.key, std::make_shared<const Image>(std::move(image))};
}

void SaveImage(const std::filesystem::path& path, const Image& image) {
  CheckImage(image);
  WriteImageFile(path, {}, image, os::AtLink::kTarget);
}

SharedImage LoadImage(const std::filesystem::path& path) {
  return ReadImageFile(path).image;
}

}  // namespace plait::cuda
