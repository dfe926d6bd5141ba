/// A model's file is read in pieces, each large tensor into memory of its own. So a load frees one weight
/// after another as it packs them, where one block would stay whole until the last.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "core/bytes.hpp"

namespace plait {

/// A model that is still on disk, or in the caller's memory.
struct StoredFile {
  size_t size = 0;
  std::function<void(size_t offset, std::span<std::byte> to)> read;

  /// The least size that is worth a piece. It is a share of a small file, so that those take the same way.
  size_t LeastPiece() const { return std::clamp<size_t>(size / 256, 64, size_t{256} << 10); }
};

/// Where a piece starts. It ends at the next cut.
struct Cut {
  size_t offset;
  size_t aligned = offset;  ///< The byte of the file that gets an address aligned to kMemoryAlignment.
};

class FilePieces {
 public:
  explicit FilePieces(SharedBytes whole);
  /// `cuts` are in order. The first piece is what lies before them.
  FilePieces(const StoredFile& file, std::span<const Cut> cuts, const ByteSource& source);

  size_t Size() const { return offsets_.back() + pieces_.back().size; }
  /// End to end they are the file.
  std::vector<std::span<const std::byte>> Spans() const;
  /// Without a copy. It must lie in one piece, which only a file that changed since it was cut can prevent.
  SharedBytes Part(size_t offset, size_t size) const;
  /// For an address in one of the pieces.
  size_t OffsetOf(const void* address) const;

 private:
  void Append(size_t offset, SharedBytes piece);

  std::vector<SharedBytes> pieces_;
  std::vector<size_t> offsets_;
  std::map<const std::byte*, size_t> offsets_by_address_;
};

}  // namespace plait
