#include "formats/onnx/external_data.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/fail.hpp"
#include "os/file.hpp"

namespace plait::onnx {
namespace {

using std::filesystem::path;

constexpr auto kMalformed = ErrorCode::kMalformedModel;

std::optional<std::string_view> FindText(const Entries& entries, std::string_view key) {
  const auto found = std::ranges::find(entries, key, &Entries::value_type::first);
  return found != entries.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<uint64_t> FindNumber(const Entries& entries, std::string_view key) {
  const std::optional<std::string_view> text = FindText(entries, key);
  if (!text) {
    return std::nullopt;
  }
  uint64_t number = 0;
  const char* end = text->data() + text->size();
  const std::from_chars_result result = std::from_chars(text->data(), end, number);
  if (result.ec != std::errc() || result.ptr != end) {
    Fail(kMalformed, "the {} of its external data is {}, not a count of bytes", key, Quote(*text));
  }
  return number;
}

bool IsUnder(const path& file, const path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A Hugging Face cache links from HUB/REPOSITORY/snapshots to REPOSITORY/blobs, and from there perhaps on to
// HUB/blobs, which its repositories share.
bool IsBlobOfSnapshot(const path& file, const path& folder) {
  for (path above = folder; above.has_relative_path(); above = above.parent_path()) {
    const path repository = above.parent_path();
    const bool is_in_hub = repository.filename().string().find("--") != std::string::npos;
    if (above.filename() == "snapshots" &&
        (IsUnder(file, repository / "blobs") ||
         (is_in_hub && IsUnder(file, repository.parent_path() / "blobs")))) {
      return true;
    }
  }
  return false;
}

// A model from a stranger could otherwise give out any file that the process can read, as a constant.
path Locate(std::string_view location, const path& folder) {
  const path relative(location);
  if (location.empty() || location.find('\0') != std::string_view::npos || relative.has_root_path() ||
      std::ranges::find(relative, "..") != relative.end()) {
    Fail(kMalformed, "its external data is at {}, which is not inside the model's folder", Quote(location));
  }
  if (folder.empty()) {
    Fail(ErrorCode::kFileAccess, "its data is in the file {}, and no folder was given to look in",
         Quote(location));
  }
  const path real_folder = os::RealPath(folder);
  path file = os::RealPath(os::PathIn(folder, location));
  if (!IsUnder(file, real_folder) && !IsBlobOfSnapshot(file, real_folder)) {
    Fail(kMalformed, "its external data is at {}, a link that leads out of the model's folder",
         Quote(location));
  }
  return file;
}

}  // namespace

SharedBytes ReadExternalData(const Entries& entries, size_t size, const path& folder,
                             const ByteSource& source) {
  const std::string_view location = FindText(entries, "location").value_or("");
  const uint64_t offset = FindNumber(entries, "offset").value_or(0);
  const uint64_t length = FindNumber(entries, "length").value_or(size);
  if (length != size) {
    Fail(kMalformed, "its shape needs {} bytes, and its external data has length {}", size, length);
  }
  const os::InputFile file(Locate(location, folder));
  if (offset > file.Size() || size > file.Size() - offset) {
    Fail(kMalformed, "it needs {} bytes from offset {} of {}, which has only {}", size, offset,
         Quote(location), file.Size());
  }
  return file.Read(offset, size, source);
}

}  // namespace plait::onnx
