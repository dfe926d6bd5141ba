#include "formats/native/reader.hpp"

#include <algorithm>
#include <functional>
#include <vector>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "formats/native/container.hpp"
#include "formats/native/masked.hpp"
#include "graph/custom.hpp"
#include "graph/graph.hpp"
#include "graph/identity.hpp"
#include "graph/limits.hpp"
#include "src/formats/plait_generated.h"

namespace plait::native {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

static_assert(static_cast<DataType>(schema::ElementType::MAX) == kLastDataType);
static_assert(static_cast<DataType>(schema::ElementType::Bool) == DataType::kBool);
static_assert(static_cast<PortRole>(schema::Role::MAX) == PortRole::kSparseExtent);

/// Null if it is no valid flatbuffer.
const schema::Model* VerifiedRoot(Bytes graph, const Limits& limits) {
  // A graph and a node for each level of nesting, and a few tables above and below them. There is room for
  // a level too many, which gets a better message from the reader.
  const size_t deepest_table = 2 * std::min(limits.nesting, graph.size() / 4) + 8;
  const size_t most_tables = graph.size() / sizeof(flatbuffers::uoffset_t);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(graph.data()), graph.size(), deepest_table,
                                 most_tables);
  return schema::VerifyModelBuffer(verifier) ? schema::GetModel(graph.data()) : nullptr;
}

/// Empty if it may follow a buffer that ends at `end`, among weights of `size` bytes.
std::string FaultOf(const schema::Buffer& buffer, uint64_t end, size_t size) {
  if (buffer.offset() > size || buffer.size() > size - buffer.offset()) {
    return "lies outside the file";
  }
  if (buffer.offset() % kBufferAlignment != 0) {
    return Format("is not aligned to {} bytes", kBufferAlignment);
  }
  return buffer.offset() < end ? "starts before the end of the one before it" : "";
}

Digest ReadIdentity(const flatbuffers::Vector<uint8_t>& stored) {
  Digest identity{};
  if (stored.size() != identity.size()) {
    Fail(kMalformed, "the model's identity has {} bytes, not {}", stored.size(), identity.size());
  }
  std::copy_n(stored.data(), identity.size(), identity.begin());
  return identity;
}

class Reader {
 public:
  Reader(const FilePieces& file, const Sections& sections, const ReadSettings& settings)
      : file_(file),
        settings_(settings),
        weights_begin_(sections.weights_begin),
        items_left_(sections.graph_end) {}

  void ReadModel(const schema::Model& stored, ModelData& model) {
    ReadOperators(stored, model.custom_ops);
    ReadBuffers(stored);
    model.graph = ReadGraph(*stored.graph(), 0);
    if (stored.inputs()->size() != model.graph.inputs.size()) {
      Fail(kMalformed, "the graph has {} inputs, and {} are described", model.graph.inputs.size(),
           stored.inputs()->size());
    }
    for (const schema::Input* input : *stored.inputs()) {
      model.graph.values[model.inputs.size()].type = ReadType(*input->type());
      model.inputs.push_back(ReadPort(*input));
      if (input->initial() != nullptr) {
        model.inputs.back().initial = ReadConstant(*input->initial());
      }
    }
    for (const schema::Output* output : *stored.outputs()) {
      model.outputs.push_back(ReadPort(*output));
    }
    for (const schema::Metadata* entry : *stored.metadata()) {
      model.metadata[ReadString(*entry->name())] = ReadString(*entry->text());
    }
  }

 private:
  struct Buffer {
    SharedBytes bytes;
    bool holds_booleans = false;  ///< Remembered, since any number of constants may share a buffer.
  };

  // Offsets may point at one table many times over, so a small file could unfold into a huge graph. Without
  // such sharing, every item that is read takes up at least a byte.
  void Count(size_t items) {
    if (items > items_left_) {
      Fail(kMalformed, "the graph describes more than its size can hold");
    }
    items_left_ -= items;
  }

  std::string ReadString(const flatbuffers::String& text) {
    Count(text.size());
    return text.str();
  }

  template <class T>
  std::vector<T> ReadVector(const flatbuffers::Vector<T>& stored) {
    Count(stored.size());
    std::vector<T> items(stored.size());
    // As bytes, since the verifier does not check that 64-bit elements are aligned.
    std::copy_n(stored.Data(), items.size() * sizeof(T), reinterpret_cast<uint8_t*>(items.data()));
    return items;
  }

  template <class Stored>
  Port ReadPort(const Stored& stored) {
    Port port{ReadString(*stored.name()), static_cast<PortRole>(stored.role())};
    if (const schema::Quantization* quantization = stored.quantization()) {
      port.quantization = {ReadVector(*quantization->scales()), ReadVector(*quantization->zero_points()),
                           quantization->axis()};
    }
    return port;
  }

  const OpDef* FindOperator(std::string_view name, CustomOpDefs& declared) const {
    if (!name.starts_with(kCustomPrefix)) {
      return FindOp(name);
    }
    const auto custom = FindCustomOperator(settings_.custom_operators, name.substr(kCustomPrefix.size()));
    return custom != nullptr ? &Declare(custom, declared) : nullptr;
  }

  void ReadOperators(const schema::Model& stored, CustomOpDefs& declared) {
    std::vector<std::string> missing;
    for (const schema::Operator* entry : *stored.operators()) {
      const std::string name = ReadString(*entry->name());
      const OpDef* op = FindOperator(name, declared);
      if (op == nullptr) {
        missing.push_back(Quote(name));
      } else if (entry->version() != op->version) {
        missing.push_back(
            Format("{} version {} (it has version {})", Quote(name), entry->version(), op->version));
      }
      operators_.push_back(op);
    }
    if (!missing.empty()) {
      Fail(ErrorCode::kUnsupported, "this plait lacks the operators {}", Join(missing, std::identity()));
    }
  }

  void ReadBuffers(const schema::Model& stored) {
    uint64_t end = 0;
    for (const schema::Buffer* buffer : *stored.buffers()) {
      if (const std::string fault = FaultOf(*buffer, end, file_.Size() - weights_begin_); !fault.empty()) {
        Fail(kMalformed, "buffer {} {}", buffers_.size(), fault);
      }
      end = buffer->offset() + buffer->size();
      buffers_.push_back(
          {Expand(file_.Part(weights_begin_ + buffer->offset(), buffer->size()), buffer->masking())});
    }
  }

  SharedBytes Expand(const SharedBytes& stored, const schema::Masking* masking) const {
    if (masking == nullptr) {
      return stored;
    }
    try {
      return Unmask({masking->elements(), masking->fill(), masking->width(), masking->has_signs(),
                     masking->fills(), masking->run()},
                    stored.Span(), settings_.source);
    } catch (const Error& error) {
      Rethrow(error, Format("buffer {}", buffers_.size()));
    }
  }

  ValueType ReadType(const schema::Type& stored) {
    if (stored.element() > schema::ElementType::MAX) {
      Fail(ErrorCode::kUnsupported, "element type {} is not supported", static_cast<int>(stored.element()));
    }
    ValueType type{.element = static_cast<DataType>(stored.element())};
    if (stored.dims() != nullptr) {
      type.dims.emplace();
      for (const int64_t size : Shape(ReadVector(*stored.dims()))) {
        if (size < kDynamic) {
          Fail(kMalformed, "a value has the size {}", size);
        }
        type.dims->push_back(size == kDynamic ? Dim::Dynamic() : Dim(size));
      }
    }
    return type;
  }

  GraphValue ReadConstant(const schema::Constant& stored) {
    const ValueType type = ReadType(*stored.type());
    const std::optional<Shape> shape = type.StaticShape();
    if (!shape) {
      Fail(kMalformed, "a constant cannot be of type {}", ToString(type));
    }
    if (stored.buffer() >= buffers_.size()) {
      Fail(kMalformed, "a constant is in buffer {}, and there are {}", stored.buffer(), buffers_.size());
    }
    Buffer& buffer = buffers_[stored.buffer()];
    if (buffer.bytes.size != ByteSize(type.element, *shape)) {
      Fail(kMalformed, "a constant of type {} has a buffer of {} bytes", ToString(type), buffer.bytes.size);
    }
    if (type.element == DataType::kBool && !buffer.holds_booleans) {
      if (std::ranges::any_of(buffer.bytes.Span(),
                              [](std::byte element) { return element > std::byte{1}; })) {
        Fail(kMalformed, "a constant of type {} has an element that is neither 0 nor 1", ToString(type));
      }
      buffer.holds_booleans = true;
    }
    return {.type = type, .data = buffer.bytes.data};
  }

  AttributeValue ReadAttributeValue(const schema::Attribute& stored) {
    if (const auto* integer = stored.value_as_IntValue()) {
      return integer->value();
    }
    if (const auto* real = stored.value_as_FloatValue()) {
      return real->value();
    }
    if (const auto* text = stored.value_as_StringValue()) {
      return ReadString(*text->value());
    }
    if (const auto* list = stored.value_as_IntsValue()) {
      return ReadVector(*list->value());
    }
    Fail(kMalformed, "attribute {} has no value of a known type", Quote(stored.name()->str()));
  }

  std::vector<ValueId> AddValues(Graph& graph, size_t count) {
    Count(count);
    std::vector<ValueId> ids(count);
    std::ranges::generate(ids, [&] { return graph.AddValue({}); });
    return ids;
  }

  GraphNode ReadNode(const schema::Node& stored, Graph& graph, size_t depth) {
    GraphNode node{.name = ReadString(*stored.name())};
    if (stored.op() >= operators_.size()) {
      Fail(kMalformed, "node {} has operator {}, and there are {}", Quote(node.name), stored.op(),
           operators_.size());
    }
    node.op = operators_[stored.op()];
    node.inputs = ReadVector(*stored.inputs());
    node.outputs = AddValues(graph, stored.output_count());
    if (stored.attributes()->size() > node.op->attributes.size()) {
      Fail(kMalformed, "node {} has more attributes than {} takes", Quote(node.name), node.op->name);
    }
    for (const schema::Attribute* attribute : *stored.attributes()) {
      node.attributes.Set(ReadString(*attribute->name()), ReadAttributeValue(*attribute));
    }
    for (const schema::Graph* body : *stored.bodies()) {
      node.bodies.push_back(ReadGraph(*body, depth + 1));
    }
    return node;
  }

  Graph ReadGraph(const schema::Graph& stored, size_t depth) {
    CheckNesting(depth, settings_.limits);
    nodes_ += stored.nodes()->size();
    CheckNodeCount(nodes_, settings_.limits);
    Graph graph;
    graph.inputs = AddValues(graph, stored.input_count());
    for (const schema::Constant* constant : *stored.constants()) {
      graph.AddValue(ReadConstant(*constant));
    }
    for (const schema::Node* node : *stored.nodes()) {
      graph.nodes.push_back(ReadNode(*node, graph, depth));
    }
    graph.outputs = ReadVector(*stored.outputs());
    return graph;
  }

  const FilePieces& file_;
  const ReadSettings& settings_;
  size_t weights_begin_;
  size_t items_left_;
  size_t nodes_ = 0;
  std::vector<const OpDef*> operators_;
  std::vector<Buffer> buffers_;
};

}  // namespace

std::vector<Cut> CutsOf(const StoredFile& file, const ReadSettings& settings) {
  Header header{};
  file.read(0, std::as_writable_bytes(std::span(&header, 1)).first(std::min(sizeof(header), file.size)));
  const std::optional<Sections> sections = SectionsOf(header, file.size);
  if (!sections || !std::ranges::equal(header.identifier, kIdentifier) ||
      header.format_version != kFormatVersion) {
    return {};
  }
  const std::shared_ptr<std::byte> graph = settings.source(sections->graph_end);
  file.read(0, {graph.get(), sections->graph_end});
  const schema::Model* stored = VerifiedRoot({graph.get(), sections->graph_end}, settings.limits);
  if (stored == nullptr) {
    return {};
  }
  std::vector<Cut> cuts;
  uint64_t end = 0;
  bool is_among_small = false;
  for (const schema::Buffer* buffer : *stored->buffers()) {
    if (!FaultOf(*buffer, end, file.size - sections->weights_begin).empty()) {
      return {};
    }
    end = buffer->offset() + buffer->size();
    const bool is_large = buffer->size() >= file.LeastPiece();
    if (is_large || !is_among_small) {
      cuts.push_back({sections->weights_begin + buffer->offset()});
    }
    is_among_small = !is_large;
  }
  return cuts;
}

Model Read(const std::string& name, const FilePieces& file, const ReadSettings& settings) {
  const Sections sections = OpenContainer(file);
  auto model = std::make_shared<ModelData>();
  model->name = name;
  model->limits = settings.limits;
  const schema::Model* stored = VerifiedRoot(file.Part(0, sections.graph_end).Span(), settings.limits);
  if (stored == nullptr) {
    Fail(kMalformed, "the graph is not a valid flatbuffer, or it nests or repeats its tables too much");
  }
  Reader(file, sections, settings).ReadModel(*stored, *model);
  VerifyAndInfer(*model);
  model->identity = stored->identity() != nullptr ? ReadIdentity(*stored->identity()) : DigestOfGraph(*model);
  return ModelData::Wrap(std::move(model));
}

}  // namespace plait::native
