/// A file of the weights that one way of loading one model packs on the host. docs/file-format.md has its
/// layout.
///
/// A load asks for the same weights in the same order each time, so the file is a list, and the place in it
/// is what tells one entry from another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include <plait/runtime.hpp>

#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "runtime/environment.hpp"

namespace plait {

class WeightCache {
 public:
  /// `model` is the digest of a `.plait` file. A cache that is damaged is reported and passed over.
  WeightCache(const Environment& environment, const Digest& model, const LoadOptions& options);

  /// The next entry, in File(). Null from the first on that the file lacks.
  const void* Find(std::string_view form, size_t bytes);
  /// For what Find() did not have. The bytes must last until Save().
  void Add(std::string_view form, std::span<const std::byte> bytes);
  /// A figure that takes a pass over the weights to `compute`.
  double Remember(const std::function<double()>& compute);

  const SharedBytes& File() const { return file_; }
  /// Writes the file if anything was added. A failure is reported, since the load has succeeded.
  void Save() const;

 private:
  struct Entry {
    Digest form;
    uint64_t bytes;
  };

  void Open();

  const Environment& environment_;
  Digest key_;
  std::filesystem::path path_;
  SharedBytes file_;
  // What is left of the file.
  std::span<const Entry> unread_entries_;
  std::span<const double> unread_figures_;
  std::span<const std::byte> unread_bytes_;
  // What the load has used.
  std::vector<Entry> entries_;
  std::vector<double> figures_;
  std::vector<std::span<const std::byte>> contents_;
  bool has_grown_ = false;
};

}  // namespace plait
