#include "formats/onnx/proto.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include <protozero/pbf_reader.hpp>

#include "core/fail.hpp"
#include "formats/import.hpp"
#include "graph/limits.hpp"

namespace plait::onnx {
namespace {

using protozero::pbf_wire_type;

/// Walks the fields of one message. Protozero asserts that a field has the wire type asked for; this checks.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Passes over the current field if it was not read.
  bool Next() {
    if (is_unread_) {
      reader_.skip();
    }
    is_unread_ = reader_.next();
    return is_unread_;
  }
  uint32_t Number() const { return reader_.tag(); }

  int64_t Integer() { return Take(pbf_wire_type::varint).get_int64(); }
  std::string_view Bytes() {
    const protozero::data_view view = Take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// A repeated number may be packed, or come a field at a time.
  template <class T, class Visit>
  void ForEach(const Visit& visit) {
    const bool is_packed = reader_.wire_type() == pbf_wire_type::length_delimited;
    const auto each = [&](const auto& packed) { std::for_each(packed.begin(), packed.end(), visit); };
    if constexpr (std::is_same_v<T, float>) {
      is_packed ? each(Packed().get_packed_float()) : visit(Take(pbf_wire_type::fixed32).get_float());
    } else if constexpr (std::is_same_v<T, double>) {
      is_packed ? each(Packed().get_packed_double()) : visit(Take(pbf_wire_type::fixed64).get_double());
    } else {
      is_packed ? each(Packed().get_packed_int64()) : visit(Integer());
    }
  }
  template <class T>
  void AppendTo(std::vector<T>& values) {
    ForEach<T>([&](T value) { values.push_back(value); });
  }
  template <class T>
  size_t Count() {
    size_t count = 0;
    ForEach<T>([&](T /*value*/) { ++count; });
    return count;
  }

 private:
  protozero::pbf_reader& Packed() { return Take(pbf_wire_type::length_delimited); }
  protozero::pbf_reader& Take(pbf_wire_type expected) {
    if (reader_.wire_type() != expected) {
      Fail(ErrorCode::kMalformedModel, "the ONNX file is damaged: field {} has the wrong wire type",
           Number());
    }
    is_unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

// The enumerators in each function below are the field numbers of its message in onnx.proto.

std::string_view DomainOf(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Entries::value_type ParseEntry(std::string_view message) {
  enum { kKey = 1, kValue = 2 };
  Entries::value_type entry;
  for (Fields field(message); field.Next();) {
    if (field.Number() == kKey) {
      entry.first = field.Bytes();
    } else if (field.Number() == kValue) {
      entry.second = field.Bytes();
    }
  }
  return entry;
}

enum TensorNumbers { kFloatData = 4, kInt32Data, kInt64Data = 7, kDoubleData = 10, kUInt64Data };

TensorProto ParseTensor(std::string_view message) {
  enum { kDims = 1, kDataType, kSegment, kName = 8, kRawData, kExternalData = 13, kDataLocation };
  TensorProto tensor{.message = message};
  for (Fields field(message); field.Next();) {
    switch (field.Number()) {
      case kDims:
        field.AppendTo(tensor.dims);
        break;
      case kDataType:
        tensor.data_type = field.Integer();
        break;
      case kSegment:
        Fail(ErrorCode::kUnsupported,
             "it is a sequence, or a tensor stored in segments, which is not supported");
      case kFloatData:
        tensor.floats += field.Count<float>();
        break;
      case kInt32Data:
      case kInt64Data:
      case kUInt64Data:
        tensor.integers += field.Count<int64_t>();
        break;
      case kName:
        tensor.name = field.Bytes();
        break;
      case kRawData:
        tensor.raw_data = field.Bytes();
        break;
      case kDoubleData:
        tensor.doubles += field.Count<double>();
        break;
      case kExternalData:
        tensor.external_data.push_back(ParseEntry(field.Bytes()));
        break;
      case kDataLocation:
        tensor.is_external = field.Integer() != 0;
        break;
    }
  }
  return tensor;
}

TensorProto ParseSparseTensor(std::string_view message) {
  enum { kValues = 1, kIndices, kDims };
  TensorProto tensor{.sparse_parts = std::vector<TensorProto>(2)};
  for (Fields field(message); field.Next();) {
    if (const uint32_t number = field.Number(); number == kValues || number == kIndices) {
      tensor.sparse_parts[number - kValues] = ParseTensor(field.Bytes());
    } else if (number == kDims) {
      field.AppendTo(tensor.dims);
    }
  }
  tensor.name = tensor.sparse_parts.front().name;
  return tensor;
}

std::vector<int64_t> ParseShape(std::string_view message) {
  enum { kDim = 1, kDimValue = 1 };
  std::vector<int64_t> dims;
  for (Fields field(message); field.Next();) {
    if (field.Number() == kDim) {
      dims.push_back(kDynamic);
      for (Fields dim(field.Bytes()); dim.Next();) {
        if (dim.Number() == kDimValue) {
          dims.back() = dim.Integer();
        }
      }
    }
  }
  return dims;
}

void ParseTensorType(std::string_view message, ValueInfoProto& value) {
  enum { kElementType = 1, kShape = 2 };
  for (Fields field(message); field.Next();) {
    if (field.Number() == kElementType) {
      value.element_type = field.Integer();
    } else if (field.Number() == kShape) {
      value.dims = ParseShape(field.Bytes());
    }
  }
}

void ParseType(std::string_view message, ValueInfoProto& value);

/// A sequence or an optional, which `flag` stands for.
void ParseContainer(std::string_view message, ValueInfoProto& value, bool& flag) {
  enum { kContent = 1 };
  if (flag || value.is_sequence) {
    value.other_kind = "a sequence or an optional inside another";
    return;
  }
  flag = true;
  for (Fields field(message); field.Next();) {
    if (field.Number() == kContent) {
      ParseType(field.Bytes(), value);
    }
  }
}

void ParseType(std::string_view message, ValueInfoProto& value) {
  enum { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9 };
  for (Fields field(message); field.Next();) {
    switch (field.Number()) {
      case kTensor:
        ParseTensorType(field.Bytes(), value);
        break;
      case kSequence:
        ParseContainer(field.Bytes(), value, value.is_sequence);
        break;
      case kMap:
        value.other_kind = "a map";
        break;
      case kSparseTensor:
        value.other_kind = "a sparse tensor";
        break;
      case kOptional:
        ParseContainer(field.Bytes(), value, value.is_optional);
        break;
    }
  }
}

ValueInfoProto ParseValueInfo(std::string_view message) {
  enum { kName = 1, kType = 2 };
  ValueInfoProto value;
  for (Fields field(message); field.Next();) {
    if (field.Number() == kName) {
      value.name = field.Bytes();
    } else if (field.Number() == kType) {
      ParseType(field.Bytes(), value);
    }
  }
  return value;
}

GraphProto ParseGraph(std::string_view message, size_t depth, const Limits& limits);

AttributeProto ParseAttribute(std::string_view message, size_t depth, const Limits& limits) {
  enum { kName = 1, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };
  enum { kTypeValue = 14, kType = 20, kReference, kSparseTensor };
  AttributeProto attribute;
  for (Fields field(message); field.Next();) {
    switch (field.Number()) {
      case kName:
        attribute.name = field.Bytes();
        break;
      case kFloat:
      case kFloats:
        field.AppendTo(attribute.floats);
        break;
      case kInt:
      case kInts:
        field.AppendTo(attribute.ints);
        break;
      case kString:
      case kStrings:
        attribute.strings.push_back(field.Bytes());
        break;
      case kTensor:
        attribute.tensors.push_back(ParseTensor(field.Bytes()));
        break;
      case kGraph:
        attribute.graphs.push_back(ParseGraph(field.Bytes(), depth + 1, limits));
        break;
      case kType:
        attribute.kind = static_cast<AttributeKind>(field.Integer());
        break;
      case kTypeValue:
        ParseType(field.Bytes(), attribute.types.emplace_back());
        break;
      case kReference:
        attribute.reference = field.Bytes();
        break;
      case kSparseTensor:
        attribute.tensors.push_back(ParseSparseTensor(field.Bytes()));
        break;
    }
  }
  attribute.kind = attribute.kind == AttributeKind::kSparseTensor ? AttributeKind::kTensor : attribute.kind;
  return attribute;
}

NodeProto ParseNode(std::string_view message, size_t depth, const Limits& limits) {
  enum { kInput = 1, kOutput, kName, kOpType, kAttribute, kDomain = 7, kOverload };
  NodeProto node;
  for (Fields field(message); field.Next();) {
    switch (field.Number()) {
      case kInput:
        node.inputs.push_back(field.Bytes());
        break;
      case kOutput:
        node.outputs.push_back(field.Bytes());
        break;
      case kName:
        node.name = field.Bytes();
        break;
      case kOpType:
        node.op_type = field.Bytes();
        break;
      case kAttribute:
        node.attributes.push_back(ParseAttribute(field.Bytes(), depth, limits));
        break;
      case kDomain:
        node.domain = DomainOf(field.Bytes());
        break;
      case kOverload:
        node.overload = field.Bytes();
        break;
    }
  }
  for (const std::string_view output : node.outputs) {
    node.name = node.name.empty() ? output : node.name;
  }
  return node;
}

void ParseGraphFields(std::string_view fields, size_t depth, const Limits& limits, GraphProto& graph) {
  enum { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
  CheckNesting(depth, limits);
  for (Fields field(fields); field.Next();) {
    switch (field.Number()) {
      case kNode:
        graph.nodes.push_back(ParseNode(field.Bytes(), depth, limits));
        break;
      case kInitializer:
        graph.initializers.push_back(ParseTensor(field.Bytes()));
        break;
      case kInput:
        graph.inputs.push_back(ParseValueInfo(field.Bytes()));
        break;
      case kOutput:
        graph.outputs.push_back(ParseValueInfo(field.Bytes()));
        break;
      case kSparseInitializer:
        graph.initializers.push_back(ParseSparseTensor(field.Bytes()));
        break;
    }
  }
}

GraphProto ParseGraph(std::string_view message, size_t depth, const Limits& limits) {
  GraphProto graph;
  ParseGraphFields(message, depth, limits, graph);
  return graph;
}

void ParseOpset(std::string_view message, std::optional<int64_t>& opset) {
  enum { kDomain = 1, kVersion = 2 };
  std::string_view domain;
  int64_t version = 0;
  for (Fields field(message); field.Next();) {
    if (field.Number() == kDomain) {
      domain = DomainOf(field.Bytes());
    } else if (field.Number() == kVersion) {
      version = field.Integer();
    }
  }
  if (domain.empty()) {
    opset = version;
  }
}

FunctionProto ParseFunction(std::string_view message, const Limits& limits) {
  enum {
    kName = 1,
    kInput = 4,
    kOutput,
    kAttribute,
    kNode,
    kOpsetImport = 9,
    kDomain,
    kDefault,
    kOverload = 13
  };
  FunctionProto function;
  for (Fields field(message); field.Next();) {
    switch (field.Number()) {
      case kName:
        function.name = field.Bytes();
        break;
      case kInput:
        function.graph.inputs.push_back({field.Bytes()});
        break;
      case kOutput:
        function.graph.outputs.push_back({field.Bytes()});
        break;
      case kAttribute:
        function.attribute_names.push_back(field.Bytes());
        break;
      case kNode:
        function.graph.nodes.push_back(ParseNode(field.Bytes(), 0, limits));
        break;
      case kOpsetImport:
        ParseOpset(field.Bytes(), function.opset);
        break;
      case kDomain:
        function.domain = DomainOf(field.Bytes());
        break;
      case kDefault:
        function.defaults.push_back(ParseAttribute(field.Bytes(), 0, limits));
        break;
      case kOverload:
        function.overload = field.Bytes();
        break;
    }
  }
  return function;
}

enum ModelField { kIrVersion = 1, kProducer, kGraph = 7, kOpsetImport = 8, kMetadata = 14, kFunction = 25 };

void ParseModelFields(std::string_view fields, const Limits& limits, ModelProto& model) {
  for (Fields field(fields); field.Next();) {
    switch (field.Number()) {
      case kProducer:
        model.producer = field.Bytes();
        break;
      case ModelField::kGraph:
        model.graph = ParseGraph(field.Bytes(), 0, limits);
        break;
      case kOpsetImport:
        ParseOpset(field.Bytes(), model.opset);
        break;
      case kFunction:
        model.functions.push_back(ParseFunction(field.Bytes(), limits));
        break;
      case kMetadata:
        model.metadata.push_back(ParseEntry(field.Bytes()));
        break;
    }
  }
}

}  // namespace

// ParseTensor() has walked the same fields, so they are sound.
template <class T>
void CopyNumbers(const TensorProto& tensor, size_t width, std::byte* to) {
  for (Fields field(tensor.message); field.Next();) {
    const uint32_t number = field.Number();
    const bool has_integers = number == kInt32Data || number == kInt64Data || number == kUInt64Data;
    if (std::is_integral_v<T> ? has_integers
                              : number == (std::is_same_v<T, float> ? kFloatData : kDoubleData)) {
      field.ForEach<T>([&](T value) {
        std::memcpy(to, &value, width);
        to += width;
      });
    }
  }
}

template void CopyNumbers<float>(const TensorProto& tensor, size_t width, std::byte* to);
template void CopyNumbers<double>(const TensorProto& tensor, size_t width, std::byte* to);
template void CopyNumbers<int64_t>(const TensorProto& tensor, size_t width, std::byte* to);

bool LooksLikeModel(std::string_view file) {
  // Writers put the fields in order, so this is nearly always the first byte.
  if (file.starts_with(static_cast<char>(protozero::tag_and_type(kIrVersion, pbf_wire_type::varint)))) {
    return true;
  }
  bool has_graph = false;
  bool has_opset = false;
  try {
    for (Fields field(file); field.Next();) {
      has_graph = has_graph || field.Number() == kGraph;
      has_opset = has_opset || field.Number() == kOpsetImport;
    }
  } catch (const protozero::exception&) {
    return false;
  }
  return has_graph && has_opset;
}

ModelProto ParseModel(const ModelFields& fields, const Limits& limits) {
  ModelProto model;
  try {
    for (const std::string_view some : fields.model) {
      ParseModelFields(some, limits, model);
    }
    for (const std::string_view some : fields.graph) {
      ParseGraphFields(some, 0, limits, model.graph ? *model.graph : model.graph.emplace());
    }
  } catch (const protozero::end_of_buffer_exception&) {
    Fail(ErrorCode::kMalformedModel, "the ONNX file is cut short or damaged: a field runs past its end");
  } catch (const protozero::exception& error) {
    Fail(ErrorCode::kMalformedModel, "the ONNX file is damaged: {}", error.what());
  }
  return model;
}

}  // namespace plait::onnx
