/// The parts of onnx.proto that the importer reads. Text and raw data point into the file's bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <plait/limits.hpp>

#include "formats/onnx/cuts.hpp"

namespace plait::onnx {

using Names = std::vector<std::string_view>;
using Entries = std::vector<std::pair<std::string_view, std::string_view>>;

struct TensorProto {
  std::string_view message;  ///< All of it, as the file has it.
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  // How many numbers its typed fields hold. They stay in the file until CopyNumbers().
  size_t floats = 0;
  size_t doubles = 0;
  size_t integers = 0;  ///< In int32_data, int64_data or uint64_data.
  bool is_external = false;
  Entries external_data;
  /// For a sparse tensor, its values and then their indices. It has no type or data of its own.
  std::vector<TensorProto> sparse_parts;
};

/// Writes the lowest `width` bytes of each of the tensor's numbers of type T: float, double or int64_t.
template <class T>
void CopyNumbers(const TensorProto& tensor, size_t width, std::byte* to);

struct ValueInfoProto {
  std::string_view name;
  std::string_view other_kind;  ///< "a map" and so on, for a type that is not supported.
  bool is_optional = false;
  bool is_sequence = false;  ///< Inside the optional, if it is both. The rest then describes each item.
  int64_t element_type = 0;  ///< 0 if it is not given.
  /// Negative for a size that is not a number. Names of sizes are dropped, since real files misuse them.
  std::optional<std::vector<int64_t>> dims;
};

struct GraphProto;

enum class AttributeKind : int64_t {
  kUndefined,
  kFloat,
  kInt,
  kString,
  kTensor,
  kGraph,
  kFloats,
  kInts,
  kStrings,
  kSparseTensor = 11,
  kType = 13,
};

/// A single value is held as a list of one.
struct AttributeProto {
  std::string_view name;
  AttributeKind kind = AttributeKind::kUndefined;
  std::vector<float> floats;
  std::vector<int64_t> ints;
  Names strings;
  std::vector<TensorProto> tensors;
  std::vector<GraphProto> graphs;
  std::vector<ValueInfoProto> types;
  /// Inside a function: the attribute of the calling node that it stands for.
  std::string_view reference;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  ///< Empty for ONNX's own operators.
  std::string_view overload;
  Names inputs;  ///< An empty name is an optional input that is left out; likewise for outputs.
  Names outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::optional<int64_t> opset;
  Names attribute_names;  ///< Those without a default.
  std::vector<AttributeProto> defaults;
  GraphProto graph;
};

struct ModelProto {
  std::optional<int64_t> opset;  ///< Of ONNX's own operators.
  std::string_view producer;
  std::optional<GraphProto> graph;
  std::vector<FunctionProto> functions;
  Entries metadata;
};

/// Graphs in the result nest no deeper than `limits` allow.
ModelProto ParseModel(const ModelFields& fields, const Limits& limits);

}  // namespace plait::onnx
