/// Files for tests, with their content as strings.
#pragma once

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>
#include <stdexcept>
#include <string>

#include <plait/model.hpp>

#include "formats/native/container.hpp"

namespace plait::test {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "plait-test-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) {
      throw std::runtime_error("cannot make a temporary folder");
    }
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& Path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  std::filesystem::path Put(const std::string& name, const std::string& content) const {
    std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

 private:
  std::filesystem::path path_;
};

inline std::string ContentOf(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline Model ReadBytes(const std::string& file, const std::filesystem::path& data_folder = {}) {
  return Model::Read(std::as_bytes(std::span(file)), {.data_folder = data_folder});
}

/// The model as a `.plait` file.
inline std::string Serialize(const Model& model) {
  const TemporaryFolder folder;
  model.Write(folder / "model.plait");
  return ContentOf(folder / "model.plait");
}

/// Gives a changed `.plait` file the digest of its new content.
inline std::string Reseal(std::string file) {
  constexpr size_t kAt = offsetof(native::Header, digest);
  const native::Bytes bytes = std::as_bytes(std::span(file));
  const Digest digest = DigestOf({{bytes.first(kAt), bytes.subspan(sizeof(native::Header))}});
  std::memcpy(&file[kAt], digest.data(), digest.size());
  return file;
}

inline std::vector<std::string> NamesOf(const std::vector<TensorInfo>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const TensorInfo& port : ports) {
    names.push_back(port.name);
  }
  return names;
}

}  // namespace plait::test
