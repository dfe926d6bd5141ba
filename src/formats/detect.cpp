#include "formats/detect.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "core/fail.hpp"
#include "formats/import.hpp"
#include "formats/native/container.hpp"

namespace plait {
namespace {

using namespace std::string_view_literals;

bool HasAt(std::string_view file, size_t offset, std::string_view text) {
  return offset <= file.size() && file.substr(offset).starts_with(text);
}

// The identifier lies just where an ONNX file has its producer's name. What tells them apart is the root
// offset before it, which is small.
bool IsFlatbuffer(std::string_view file, std::string_view identifier) {
  return HasAt(file, 2, "\0\0"sv) && HasAt(file, 4, identifier);
}

// Some writers put the weights before the root, whose offset then is large, but aligned and inside the file.
bool IsTflite(std::string_view file) {
  constexpr std::string_view kIdentifier = "TFL3";
  if (!HasAt(file, 4, kIdentifier)) {
    return false;
  }
  uint32_t root = 0;
  std::memcpy(&root, file.data(), sizeof(root));
  return IsFlatbuffer(file, kIdentifier) || (root % sizeof(root) == 0 && root < file.size()) ||
         !onnx::LooksLikeModel(file);
}

/// Empty unless it is a model of a kind that plait does not read.
std::string_view OtherModelFormat(std::string_view file) {
  if (IsFlatbuffer(file, "ORTM")) {
    return "a model in ONNX Runtime's own format";
  }
  if (HasAt(file, 4, "\0\0\0\0{"sv)) {
    return "a safetensors file, which holds weights but no graph";
  }
  struct Signature {
    std::string_view start;
    std::string_view format;
  };
  constexpr auto kSignatures = std::to_array<Signature>({
      {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
      {"\x80\x02", "a pickle, such as a PyTorch checkpoint"},
      {"\x80\x03", "a pickle, such as a PyTorch checkpoint"},
      {"\x80\x04", "a pickle, such as a PyTorch checkpoint"},
      {"\x80\x05", "a pickle, such as a PyTorch checkpoint"},
      {"\x89HDF", "an HDF5 file, such as a Keras model"},
      {"\x1f\x8b", "a gzip archive"},
      {"GGUF", "a GGUF model"},
  });
  const auto* found = std::ranges::find_if(
      kSignatures, [&](const Signature& known) { return file.starts_with(known.start); });
  return found != kSignatures.end() ? found->format : "";
}

std::string_view FromFirstWord(std::string_view file) {
  return file.substr(std::min(file.find_first_not_of(" \t\r\n\xef\xbb\xbf"), file.size()));
}

}  // namespace

FileFormat DetectFormat(std::span<const std::byte> bytes) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (file.empty()) {
    Fail(ErrorCode::kMalformedModel, "the file is empty");
  }
  if (IsFlatbuffer(file, native::kIdentifier)) {
    return FileFormat::kPlait;
  }
  if (IsTflite(file)) {
    return FileFormat::kTflite;
  }
  if (const std::string_view other = OtherModelFormat(file); !other.empty()) {
    Fail(ErrorCode::kUnsupported, "this is {}; plait reads ONNX, TFLite and .plait files", other);
  }
  if (onnx::LooksLikeModel(file)) {
    return FileFormat::kOnnx;
  }
  // A model may have any bytes there, so this comes after those are known.
  if (HasAt(file, 257, "ustar")) {
    Fail(ErrorCode::kUnsupported,
         "this is a tar archive, such as an early PyTorch checkpoint; plait reads ONNX, "
         "TFLite and .plait files");
  }
  const std::string_view text = FromFirstWord(file);
  if (text.starts_with("version https://git-lfs")) {
    Fail(ErrorCode::kMalformedModel, "this is a Git LFS pointer, not the model; run \"git lfs pull\"");
  }
  if (text.starts_with('<')) {
    Fail(ErrorCode::kMalformedModel, "this is a web page, not a model; download the raw file instead");
  }
  if (text.starts_with('{')) {
    Fail(ErrorCode::kMalformedModel,
         "this is JSON, such as a configuration or a server's error, not a model");
  }
  Fail(ErrorCode::kMalformedModel, "this is not an ONNX, TFLite or .plait file");
}

}  // namespace plait
