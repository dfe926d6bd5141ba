#include "formats/native/writer.hpp"

#include <algorithm>
#include <map>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "formats/native/container.hpp"
#include "formats/native/masked.hpp"
#include "graph/graph.hpp"
#include "src/formats/plait_generated.h"

namespace plait::native {
namespace {

using flatbuffers::Offset;

// Half of what flatbuffers can address. It asserts at its own limit, so ours has to come first.
constexpr size_t kLargestGraph = size_t{1} << 30;

/// The numbers that the file gives to a graph's values. Values that nothing uses or makes get none.
class Numbering {
 public:
  explicit Numbering(const Graph& graph) : numbers_(graph.values.size(), kNoValue) {
    Number(graph.inputs);
    for (const GraphNode& node : graph.nodes) {
      NumberConstants(graph, node.inputs);
    }
    NumberConstants(graph, graph.outputs);
    for (const GraphNode& node : graph.nodes) {
      Number(node.outputs);
    }
  }

  const std::vector<ValueId>& Constants() const { return constants_; }

  std::vector<int32_t> Of(std::vector<ValueId> ids) const {
    for (ValueId& id : ids) {
      id = id == kNoValue ? kNoValue : numbers_[id];
    }
    return ids;
  }

 private:
  void Number(const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      numbers_[id] = next_++;
    }
  }

  void NumberConstants(const Graph& graph, const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNoValue && graph.values[id].IsConstant() && numbers_[id] == kNoValue) {
        numbers_[id] = next_++;
        constants_.push_back(id);
      }
    }
  }

  std::vector<int32_t> numbers_;
  std::vector<ValueId> constants_;
  int32_t next_ = 0;
};

// Each part is written in a statement of its own: as arguments of one call, the compiler would choose their
// order, and with it the bytes of the file.
class Writer {
 public:
  Bytes WriteModel(const ModelData& model) {
    const auto graph = WriteGraph(model.graph);
    size_t input = 0;
    const auto inputs = WriteEach(model.graph.inputs, [&](ValueId id) {
      const Port& port = model.inputs[input++];
      const auto name = WriteString(port.name);
      const auto type = WriteType(model.graph.values[id].type);
      const auto quantization = WriteQuantization(port.quantization);
      const auto initial = port.initial ? WriteConstant(*port.initial) : Offset<schema::Constant>();
      return schema::CreateInput(builder_, name, type, static_cast<schema::Role>(port.role), quantization,
                                 initial);
    });
    const auto outputs = WriteEach(model.outputs, [&](const Port& port) {
      const auto name = WriteString(port.name);
      return schema::CreateOutput(builder_, name, static_cast<schema::Role>(port.role),
                                  WriteQuantization(port.quantization));
    });
    const auto metadata = WriteEach(model.metadata, [&](const auto& entry) {
      const auto name = WriteString(entry.first);
      return schema::CreateMetadata(builder_, name, WriteString(entry.second));
    });
    const auto operators = WriteEach(operators_, [&](const OpDef* op) {
      return schema::CreateOperator(builder_, WriteString(op->name), op->version);
    });
    uint64_t end = 0;
    const auto buffers = WriteEach(buffers_, [&](const Buffer& buffer) {
      const uint64_t offset = RoundUp<uint64_t>(end, kBufferAlignment);
      end = offset + buffer.Stored().size();
      return schema::CreateBuffer(builder_, offset, end - offset, WriteMasking(buffer.masked));
    });
    const auto identity = builder_.CreateVector(model.identity.data(), model.identity.size());
    schema::FinishModelBuffer(builder_, schema::CreateModel(builder_, operators, graph, inputs, outputs,
                                                            metadata, buffers, identity));
    return std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
  }

  std::vector<Bytes> Buffers() const {
    std::vector<Bytes> stored(buffers_.size());
    std::ranges::transform(buffers_, stored.begin(), &Buffer::Stored);
    return stored;
  }

 private:
  struct Buffer {
    Bytes dense;
    std::optional<MaskedBuffer> masked;

    Bytes Stored() const { return masked ? std::as_bytes(std::span(masked->words)) : dense; }
  };

  void CheckRoom(size_t bytes) const {
    if (builder_.GetSize() + bytes > kLargestGraph) {
      Fail(ErrorCode::kUnsupported, "the graph, without its weights, is larger than {} bytes", kLargestGraph);
    }
  }

  Offset<flatbuffers::String> WriteString(std::string_view text) {
    CheckRoom(text.size());
    return builder_.CreateString(text.data(), text.size());
  }

  template <class T>
  Offset<flatbuffers::Vector<T>> WriteVector(const std::vector<T>& items) {
    CheckRoom(items.size() * sizeof(T));
    return builder_.CreateVector(items);
  }

  template <class Items, class WriteItem,
            class Item = std::invoke_result_t<WriteItem, typename Items::value_type>>
  Offset<flatbuffers::Vector<Item>> WriteEach(const Items& items, const WriteItem& write) {
    std::vector<Item> offsets;
    offsets.reserve(items.size());
    for (const auto& item : items) {
      offsets.push_back(write(item));
    }
    return WriteVector(offsets);
  }

  Offset<schema::Graph> WriteGraph(const Graph& graph) {
    const Numbering numbering(graph);
    const auto constants =
        WriteEach(numbering.Constants(), [&](ValueId id) { return WriteConstant(graph.values[id]); });
    const auto nodes =
        WriteEach(graph.nodes, [&](const GraphNode& node) { return WriteNode(node, numbering); });
    const auto outputs = WriteVector(numbering.Of(graph.outputs));
    return schema::CreateGraph(builder_, graph.inputs.size(), constants, nodes, outputs);
  }

  Offset<schema::Node> WriteNode(const GraphNode& node, const Numbering& numbering) {
    const uint32_t op = IndexOf(node.op);
    const auto name = WriteString(node.name);
    const auto inputs = WriteVector(numbering.Of(node.inputs));
    const auto attributes = WriteEach(node.attributes.All(), [&](const Attribute& attribute) {
      const auto key = WriteString(attribute.name);
      return std::visit([&](const auto& value) { return WriteAttribute(key, WriteValue(value)); },
                        attribute.value);
    });
    const auto bodies = WriteEach(node.bodies, [&](const Graph& body) { return WriteGraph(body); });
    return schema::CreateNode(builder_, op, name, inputs, node.outputs.size(), attributes, bodies);
  }

  template <class T>
  Offset<schema::Attribute> WriteAttribute(Offset<flatbuffers::String> name, Offset<T> value) {
    return schema::CreateAttribute(builder_, name, schema::AttributeValueTraits<T>::enum_value,
                                   value.Union());
  }

  Offset<schema::IntValue> WriteValue(int64_t value) { return schema::CreateIntValue(builder_, value); }
  Offset<schema::FloatValue> WriteValue(double value) {
    // Otherwise -0 would be left out, as equal to the default.
    builder_.ForceDefaults(true);
    const auto table = schema::CreateFloatValue(builder_, value);
    builder_.ForceDefaults(false);
    return table;
  }
  Offset<schema::StringValue> WriteValue(const std::string& value) {
    return schema::CreateStringValue(builder_, WriteString(value));
  }
  Offset<schema::IntsValue> WriteValue(const std::vector<int64_t>& value) {
    return schema::CreateIntsValue(builder_, WriteVector(value));
  }

  Offset<schema::Type> WriteType(const ValueType& type) {
    Offset<flatbuffers::Vector<int64_t>> dims;
    if (type.dims) {
      std::vector<int64_t> numbers;
      for (const Dim dim : *type.dims) {
        numbers.push_back(dim.Size());
      }
      dims = WriteVector(numbers);
    }
    return schema::CreateType(builder_, static_cast<schema::ElementType>(type.element), dims);
  }

  Offset<schema::Quantization> WriteQuantization(const std::optional<Quantization>& quantization) {
    if (!quantization) {
      return {};
    }
    const auto scales = WriteVector(quantization->scales);
    return schema::CreateQuantization(builder_, scales, WriteVector(quantization->zero_points),
                                      quantization->axis);
  }

  Offset<schema::Masking> WriteMasking(const std::optional<MaskedBuffer>& buffer) {
    if (!buffer) {
      return {};
    }
    const auto& [elements, fill, width, has_signs, fills, run] = buffer->masking;
    return schema::CreateMasking(builder_, elements, fill, width, has_signs, fills, run);
  }

  Offset<schema::Constant> WriteConstant(const GraphValue& value) {
    const Bytes bytes(value.data.get(), ByteSize(value.type.element, value.type.StaticShape().value()));
    return schema::CreateConstant(builder_, WriteType(value.type), BufferOf(bytes, value.type));
  }

  uint32_t IndexOf(const OpDef* op) {
    if (std::ranges::count(operators_, op) == 0) {
      operators_.push_back(op);
    }
    return std::ranges::find(operators_, op) - operators_.begin();
  }

  uint32_t BufferOf(Bytes bytes, const ValueType& type) {
    const auto [entry, is_new] = buffer_by_digest_.try_emplace(DigestOf(bytes), buffers_.size());
    // XXH3 is no proof of equality.
    if (!is_new && std::ranges::equal(bytes, buffers_[entry->second].dense)) {
      return entry->second;
    }
    buffers_.push_back({bytes, Mask(bytes, type.element, type.StaticShape().value())});
    return buffers_.size() - 1;
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<const OpDef*> operators_;
  std::vector<Buffer> buffers_;
  std::map<Digest, uint32_t> buffer_by_digest_;
};

}  // namespace

void Write(const ModelData& model, const std::filesystem::path& path) {
  Writer writer;
  const Bytes graph = writer.WriteModel(model);
  WriteContainer(path, graph, writer.Buffers());
}

}  // namespace plait::native
