#include "inputs/sources.hpp"

#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include <sys/stat.h>

#include "errors.hpp"
#include "text/parse.hpp"
#include "text/print.hpp"

namespace plait::runner {
namespace {

using Path = std::filesystem::path;
using FileId = std::pair<dev_t, ino_t>;

/// Empty unless it is a regular file. Nothing is lost by writing to a terminal or a pipe.
std::optional<FileId> IdOf(const Path& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) {
    return std::nullopt;
  }
  return FileId(file.st_dev, file.st_ino);
}

/// A protobuf string whose length takes one or two bytes, as that of any path does. Empty if it is not whole.
std::string_view LeadingString(std::string_view bytes) {
  constexpr size_t kMore = 0x80;
  if (bytes.size() < 2) {
    return {};
  }
  const size_t low = static_cast<uint8_t>(bytes[0]);
  const size_t length = low < kMore ? low : low - kMore + kMore * static_cast<uint8_t>(bytes[1]);
  bytes.remove_prefix(low < kMore ? 1 : 2);
  return length <= bytes.size() ? bytes.substr(0, length) : std::string_view();
}

/// The files that an ONNX model names for its weights. A search finds them at any depth of nesting, and in a
/// model that cannot be loaded.
std::set<std::string> ExternalLocations(const Path& model) {
  // An entry of `external_data` as protobuf writes it: this key, and then the tag of the value.
  constexpr std::string_view kEntry = "\x0a\x08location\x12";
  constexpr size_t kBlock = size_t{1} << 20;
  constexpr size_t kOverlap = size_t{1} << 13;  // More than an entry with the longest path.
  std::set<std::string> locations;
  std::ifstream file(model, std::ios::binary);
  std::string block(kBlock + kOverlap, '\0');
  for (std::streamoff start = 0; file.seekg(start); start += kBlock) {
    file.read(block.data(), static_cast<std::streamsize>(block.size()));
    const std::string_view bytes(block.data(), static_cast<size_t>(file.gcount()));
    for (size_t at = bytes.find(kEntry); at != std::string_view::npos; at = bytes.find(kEntry, at + 1)) {
      locations.emplace(LeadingString(bytes.substr(at + kEntry.size())));
    }
  }
  return locations;
}

}  // namespace

void CheckSourcesAreKept(const Options& options, const std::vector<Path>& outputs) {
  std::map<FileId, std::string> replaced;
  for (const Path& output : outputs) {
    if (const std::optional<FileId> id = IdOf(output)) {
      replaced.emplace(*id, output.string());
    }
  }
  const auto keep = [&](const Path& source, std::string_view role) {
    if (const std::optional<FileId> id = IdOf(source); id && replaced.contains(*id)) {
      FailInput("the output {} is {}, which would be lost", Printable(replaced.at(*id)), role);
    }
  };
  keep(options.model, "the model itself");
  keep(options.labels, "the file of --labels");
  for (const std::string& input : options.input.inputs) {
    // Any equals sign may be the one that ends the input's name.
    const std::vector<std::string_view> parts = Split(input, "=");
    size_t start = 0;
    for (const std::string_view part : parts) {
      if (const std::string source = input.substr(start); !ParseFloat(source)) {
        keep(source, "the file of an --input");
      }
      start += part.size() + 1;
    }
  }
  if (replaced.empty() || !IdOf(options.model)) {
    return;
  }
  std::error_code ignored;
  const Path model = options.model;
  const Path real_model = std::filesystem::canonical(model, ignored);
  for (const std::string& location : ExternalLocations(model)) {
    for (const Path& folder : {model.parent_path(), real_model.parent_path()}) {
      keep(folder / location, "a file of the model's weights");
    }
  }
}

}  // namespace plait::runner
