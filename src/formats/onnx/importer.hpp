#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <plait/graph_builder.hpp>

#include "formats/onnx/proto.hpp"
#include "formats/onnx/tensor.hpp"

namespace plait::onnx {

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 27;

/// The model's constants may share `file`. External data is looked for in `data_folder`, unless that is
/// empty.
Model Import(const std::string& name, const SharedBytes& file, const std::filesystem::path& data_folder);

/// What the nodes of one model share while they are translated.
class Importer {
 public:
  Importer(std::string name, int64_t opset, TensorSource source);

  /// For a graph that has been through ResolveNames.
  Model ImportModel(const ModelProto& model);
  /// Adds the nodes of `graph` to the graph that the builder is in, and returns its outputs.
  Values ImportGraph(const GraphProto& graph, const Values& inputs);

  GraphBuilder& Builder() { return builder_; }
  int64_t Opset() const { return opset_; }
  Value Constant(const TensorProto& tensor) { return AddConstant(builder_, tensor, source_); }
  /// From the innermost graph that defines the name.
  Value Find(std::string_view name) const;
  /// The types of the graph's outputs, as of the last time that it was imported; null if it never was.
  const std::vector<ValueType>* OutputTypes(const GraphProto& graph) const;

 private:
  using Scope = std::unordered_map<std::string_view, Value>;

  void ImportAll(const ModelProto& model);
  void ImportNode(const NodeProto& proto);
  /// Notes what a node lacks and stands in for its outputs, so that the nodes after it are looked at too.
  void ImportOrRefuse(const NodeProto& proto);
  void Refuse(const Error& error);
  Value Unknown(DataType element);

  int64_t opset_;
  TensorSource source_;
  GraphBuilder builder_;
  std::vector<Scope> scopes_;
  std::vector<std::string> refusals_;
  std::unordered_map<const GraphProto*, std::vector<ValueType>> output_types_;
};

}  // namespace plait::onnx
