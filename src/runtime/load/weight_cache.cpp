#include "runtime/load/weight_cache.hpp"

#include <array>
#include <cstring>
#include <string>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "os/file.hpp"
#include "os/folder.hpp"
#include "os/library.hpp"

namespace plait {
namespace {

using Bytes = std::span<const std::byte>;

struct Header {
  Digest digest;  ///< Of all that follows.
  Digest key;
  uint64_t entries;
  uint64_t figures;
};

Digest DigestOfText(std::string_view text) {
  return DigestOf(std::as_bytes(std::span(text)));
}

/// A backend that cannot be used is passed over, and another packs its share.
std::string Describe(const Environment& environment, const BackendId& id) {
  try {
    return Format("{} ({})", Quote(id), environment.backends->Find(id)->Description());
  } catch (const Error&) {
    return "absent";
  }
}

/// Of all that decides which weights are packed, and how. The backends' descriptions name the instruction
/// set.
Digest KeyOf(const Environment& environment, const Digest& model, const LoadOptions& options) {
  const std::string way =
      Format("{} {}\n{}\n{} {}\n{}\n{}", Version(), os::OwnBuildId(),
             Join(options.backends, [&](const BackendId& id) { return Describe(environment, id); }),
             static_cast<int>(options.precision), static_cast<int>(options.sparse_weights),
             Join(options.fixed_shapes,
                  [](const InputShape& fixed) { return Quote(fixed.name) + ToString(fixed.shape); }),
             Join(options.disabled_passes, std::identity()));
  return DigestOf({{std::as_bytes(std::span(model)), std::as_bytes(std::span(way))}});
}

std::string NameOf(const Digest& key) {
  return Join(
             key, [](uint8_t byte) { return Format("{:02x}", byte); }, "") +
         ".weights";
}

/// Removes `count` items from the start of `rest`.
template <class T>
std::span<const T> Take(Bytes& rest, uint64_t count) {
  if (count > rest.size() / sizeof(T)) {
    Fail(ErrorCode::kMalformedModel, "it is cut short");
  }
  const std::span taken(reinterpret_cast<const T*>(rest.data()), count);
  rest = rest.subspan(taken.size_bytes());
  return taken;
}

size_t PaddingAfter(size_t bytes) {
  return RoundUp(bytes, kMemoryAlignment) - bytes;
}

}  // namespace

WeightCache::WeightCache(const Environment& environment, const Digest& model, const LoadOptions& options)
    : environment_(environment),
      key_(KeyOf(environment, model, options)),
      path_(os::PathIn(environment.cache_folder, NameOf(key_))) {
  try {
    if (os::FindFile(path_)) {
      Open();
    }
  } catch (const Error& error) {
    environment.Report(Format("the cached weights {} are made anew: {}", path_.string(), error.what()));
  }
}

void WeightCache::Open() {
  const SharedBytes file = os::InputFile(path_).Map();
  Bytes rest = file.Span();
  const Header& header = Take<Header>(rest, 1).front();
  if (header.key != key_ || header.digest != DigestOf(file.Span().subspan(sizeof(Digest)))) {
    Fail(ErrorCode::kMalformedModel, "their content does not match their digest");
  }
  const std::span entries = Take<Entry>(rest, header.entries);
  const std::span figures = Take<double>(rest, header.figures);
  Take<std::byte>(rest, PaddingAfter(file.size - rest.size()));
  file_ = file;
  unread_entries_ = entries;
  unread_figures_ = figures;
  unread_bytes_ = rest;
}

const void* WeightCache::Find(std::string_view form, size_t bytes) {
  if (unread_entries_.empty() || unread_entries_.front().bytes != bytes ||
      unread_entries_.front().form != DigestOfText(form) ||
      bytes + PaddingAfter(bytes) > unread_bytes_.size()) {
    // The places of the rest are no longer known.
    unread_entries_ = {};
    unread_figures_ = {};
    return nullptr;
  }
  entries_.push_back(unread_entries_.front());
  unread_entries_ = unread_entries_.subspan(1);
  return contents_.emplace_back(Take<std::byte>(unread_bytes_, bytes + PaddingAfter(bytes)).first(bytes))
      .data();
}

void WeightCache::Add(std::string_view form, Bytes bytes) {
  entries_.push_back({DigestOfText(form), bytes.size()});
  contents_.push_back(bytes);
  has_grown_ = true;
}

double WeightCache::Remember(const std::function<double()>& compute) {
  if (unread_figures_.empty()) {
    return figures_.emplace_back(compute());
  }
  figures_.push_back(unread_figures_.front());
  unread_figures_ = unread_figures_.subspan(1);
  return figures_.back();
}

void WeightCache::Save() const {
  if (!has_grown_) {
    return;
  }
  static constexpr std::array<std::byte, kMemoryAlignment> kZeros{};
  Header header{.key = key_, .entries = entries_.size(), .figures = figures_.size()};
  const Bytes header_bytes = std::as_bytes(std::span(&header, 1));
  std::vector<Bytes> pieces = {header_bytes.subspan(sizeof(Digest)), std::as_bytes(std::span(entries_)),
                               std::as_bytes(std::span(figures_))};
  pieces.push_back(Bytes(kZeros).first(PaddingAfter(sizeof(header) + pieces[1].size() + pieces[2].size())));
  for (const Bytes content : contents_) {
    pieces.push_back(content);
    pieces.push_back(Bytes(kZeros).first(PaddingAfter(content.size())));
  }
  header.digest = DigestOf(pieces);
  pieces.front() = header_bytes;
  try {
    os::MakeFolders(environment_.cache_folder);
    os::ReplaceFile(path_, pieces, os::AtLink::kLink);
  } catch (const Error& error) {
    environment_.Report(Format("the weights are not cached: {}", error.what()));
  }
}

}  // namespace plait
