#include "formats/file_pieces.hpp"

#include <plait/memory.hpp>

#include "core/fail.hpp"

namespace plait {

FilePieces::FilePieces(SharedBytes whole) {
  Append(0, std::move(whole));
}

FilePieces::FilePieces(const StoredFile& file, std::span<const Cut> cuts, const ByteSource& source) {
  for (size_t i = 0; i <= cuts.size(); ++i) {
    const Cut cut = i > 0 ? cuts[i - 1] : Cut{0};
    const size_t size = (i < cuts.size() ? cuts[i].offset : file.size) - cut.offset;
    const size_t lead = (cut.offset - cut.aligned) % kMemoryAlignment;
    const std::shared_ptr<std::byte> block = source(lead + size);
    file.read(cut.offset, {block.get() + lead, size});
    Append(cut.offset, {{block, block.get() + lead}, size});
  }
}

void FilePieces::Append(size_t offset, SharedBytes piece) {
  offsets_.push_back(offset);
  offsets_by_address_.emplace(piece.data.get(), offset);
  pieces_.push_back(std::move(piece));
}

std::vector<std::span<const std::byte>> FilePieces::Spans() const {
  std::vector<std::span<const std::byte>> spans(pieces_.size());
  std::ranges::transform(pieces_, spans.begin(), &SharedBytes::Span);
  return spans;
}

SharedBytes FilePieces::Part(size_t offset, size_t size) const {
  const size_t index = std::ranges::upper_bound(offsets_, offset) - offsets_.begin() - 1;
  const SharedBytes& piece = pieces_[index];
  const size_t start = offset - offsets_[index];
  if (start > piece.size || size > piece.size - start) {
    Fail(ErrorCode::kFileAccess, "the file changed while it was being read");
  }
  return {piece.Share(piece.data.get() + start), size};
}

size_t FilePieces::OffsetOf(const void* address) const {
  const auto* byte = static_cast<const std::byte*>(address);
  const auto& [start, offset] = *std::prev(offsets_by_address_.upper_bound(byte));
  return offset + (byte - start);
}

}  // namespace plait
