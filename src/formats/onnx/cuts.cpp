#include "formats/onnx/cuts.hpp"

#include <array>
#include <initializer_list>
#include <optional>

#include <protozero/types.hpp>
#include <protozero/varint.hpp>

#include "formats/import.hpp"

namespace plait::onnx {
namespace {

using protozero::pbf_wire_type;

// The numbers of fields in onnx.proto.
enum : uint32_t { kModelGraph = 7, kGraphNode = 1, kGraphInitializer = 5 };
enum : uint32_t { kNodeAttribute = 5, kAttributeTensor = 5, kTensorRawData = 9 };

/// A field, by its offsets in the file.
struct Field {
  uint64_t tag;
  size_t begin;
  size_t content;
  size_t end;

  bool Holds(uint32_t number) const {
    return tag == protozero::tag_and_type(number, pbf_wire_type::length_delimited);
  }
};

/// Steps from field to field, and reads little more than their heads. Throws protozero's exceptions.
class Walker {
 public:
  explicit Walker(const StoredFile& file) : file_(file) {}

  template <class Visit>
  void ForEachIn(const Field& message, const Visit& visit) {
    for (size_t offset = message.content; offset < message.end;) {
      const Field field = FieldAt(offset, message.end);
      visit(field);
      offset = field.end;
    }
  }

  /// The content of the field at the end of the path, or of the last on the way that is there.
  size_t Descend(Field field, std::initializer_list<uint32_t> path) {
    for (const uint32_t number : path) {
      std::optional<Field> found;
      ForEachIn(field, [&](const Field& inner) { found = inner.Holds(number) ? inner : found; });
      if (!found) {
        break;
      }
      field = *found;
    }
    return field.content;
  }

 private:
  static constexpr size_t kLongestHead = size_t{2} * protozero::max_varint_length;

  Field FieldAt(size_t offset, size_t end) {
    const std::string_view head = Peek(offset, std::min(kLongestHead, end - offset));
    const char* next = head.data();
    const auto varint = [&] { return protozero::decode_varint(&next, head.data() + head.size()); };
    const uint64_t tag = varint();
    if (tag >> 3 == 0) {
      throw protozero::invalid_tag_exception();
    }
    uint64_t size = 0;
    switch (static_cast<pbf_wire_type>(tag & 7)) {
      case pbf_wire_type::varint:
        varint();
        break;
      case pbf_wire_type::fixed64:
        size = sizeof(uint64_t);
        break;
      case pbf_wire_type::length_delimited:
        size = varint();
        break;
      case pbf_wire_type::fixed32:
        size = sizeof(uint32_t);
        break;
      default:
        throw protozero::unknown_pbf_wire_type_exception();
    }
    const size_t content = offset + (next - head.data());
    if (size > end - content) {
      throw protozero::end_of_buffer_exception();
    }
    return {tag, offset, content, content + size};
  }

  std::string_view Peek(size_t offset, size_t size) {
    if (offset < window_begin_ || offset + size > window_end_) {
      window_begin_ = offset;
      window_end_ = std::min(offset + window_.size(), file_.size);
      file_.read(offset, std::as_writable_bytes(std::span(window_).first(window_end_ - offset)));
    }
    return {&window_[offset - window_begin_], size};
  }

  const StoredFile& file_;
  std::array<char, 4096> window_{};
  size_t window_begin_ = 0;
  size_t window_end_ = 0;
};

/// The pieces are: the model's fields before the graph, the graph's head, its fields in any number of pieces,
/// and the model's fields after it.
std::vector<Cut> CutGraph(Walker& walker, const Field& graph, size_t least_piece) {
  std::vector<Cut> cuts = {{graph.begin}};
  bool is_among_small = false;
  walker.ForEachIn(graph, [&](const Field& field) {
    const bool is_large = field.end - field.begin >= least_piece;
    if (is_large && field.Holds(kGraphInitializer)) {
      cuts.push_back({field.begin, walker.Descend(field, {kTensorRawData})});
    } else if (is_large && field.Holds(kGraphNode)) {
      cuts.push_back(
          {field.begin, walker.Descend(field, {kNodeAttribute, kAttributeTensor, kTensorRawData})});
    } else if (is_large || !is_among_small) {
      cuts.push_back({field.begin});
    }
    is_among_small = !is_large;
  });
  cuts.push_back({graph.end});
  return cuts;
}

}  // namespace

std::vector<Cut> CutsOf(const StoredFile& file) {
  try {
    Walker walker(file);
    std::optional<Field> graph;
    size_t graphs = 0;
    walker.ForEachIn({.content = 0, .end = file.size}, [&](const Field& field) {
      if (field.Holds(kModelGraph)) {
        graph = field;
        ++graphs;
      }
    });
    if (graph && graphs == 1 && graph->content < graph->end) {
      return CutGraph(walker, *graph, file.LeastPiece());
    }
    return {};
  } catch (const protozero::exception&) {
    return {};
  }
}

ModelFields FieldsOf(const FilePieces& file) {
  std::vector<std::string_view> pieces;
  for (const std::span<const std::byte> piece : file.Spans()) {
    pieces.emplace_back(reinterpret_cast<const char*>(piece.data()), piece.size());
  }
  if (pieces.size() == 1) {
    return {.model = pieces};
  }
  // As CutGraph() leaves them. The second is the graph's tag and length, which nothing needs.
  return {{pieces.front(), pieces.back()}, {pieces.begin() + 2, pieces.end() - 1}};
}

}  // namespace plait::onnx
