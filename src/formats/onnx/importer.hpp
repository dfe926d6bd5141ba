#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <plait/graph_builder.hpp>

#include "formats/compose/refusals.hpp"
#include "formats/import.hpp"
#include "formats/onnx/functions.hpp"
#include "formats/onnx/node.hpp"
#include "formats/onnx/operand.hpp"
#include "formats/onnx/port_quantization.hpp"
#include "formats/onnx/proto.hpp"
#include "formats/onnx/tensor.hpp"

namespace plait::onnx {

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 27;

/// What the nodes of one model share while they are translated.
class Importer {
 public:
  /// For a model whose graph has been through ResolveNames.
  Importer(std::string name, const ModelProto& model, const FilePieces& file, const ReadSettings& settings);

  Model ImportModel();
  /// Adds the nodes of `graph` to the graph that the builder is in, and returns its outputs.
  Operands ImportGraph(const GraphProto& graph, const Operands& inputs);

  GraphBuilder& Builder() { return builder_; }
  /// Null unless the application has an operator for the node.
  std::shared_ptr<const CustomOperator> FindCustom(const NodeProto& node) const;
  int64_t Opset() const { return opset_; }
  /// Where the standard's tests read an operator in one way and PyTorch in another, a file of PyTorch's means
  /// what the network was trained with.
  bool IsFromPyTorch() const { return model_.producer == "pytorch"; }
  Value Constant(const TensorProto& tensor) { return AddConstant(builder_, tensor, source_); }
  /// GraphBuilder::Constant(), for a tensor that may be large.
  Value Copy(const TensorView& tensor);
  /// From the innermost graph that defines the name. It expands a HugeMatrix.
  Operand Find(std::string_view name);
  std::optional<HugeMatrix> FindMatrix(std::string_view name) const { return Lookup(name).matrix; }
  SparseValue SparseConstant(const HugeMatrix& matrix);

  /// The builder needs some types before it builds a nested graph, and files may leave them out or get them
  /// wrong. So a translation guesses, and starts again if the graph proves it wrong. It keeps what it has
  /// learnt here, or nested graphs would take exponential time.
  std::vector<OperandType>& Guesses(const NodeProto& node, size_t which) { return guesses_[{&node, which}]; }

  /// What was refused under a wrong guess may be fine under a better one.
  size_t RefusalCount() const { return refusals_.Count(); }
  void ForgetRefusalsFrom(size_t count) { refusals_.ForgetFrom(count); }

 private:
  /// What a name stands for: one or the other.
  struct Meaning {
    Operand operand;
    std::optional<HugeMatrix> matrix;
  };
  using Scope = std::unordered_map<std::string_view, Meaning>;

  const Meaning& Lookup(std::string_view name) const;
  /// Whether the node transposes a HugeMatrix, and so needs no translation.
  bool TryTransposeMatrix(const NodeProto& proto);

  void FindMissingOperators(const GraphProto& graph, std::map<std::string, std::string_view>& missing,
                            std::set<const FunctionProto*>& visited, size_t depth) const;
  void ImportAll();
  /// Notes what a node lacks and stands in for its outputs, so that the nodes after it are looked at too.
  void ImportOrRefuse(const NodeProto& proto);
  /// These give an operand for each output that is needed.
  Operands Call(const FunctionProto& function, const NodeProto& proto);
  Operands StandIn(const NodeProto& proto);

  const ModelProto& model_;
  int64_t opset_;
  TensorSource source_;
  const ReadSettings& settings_;
  Functions functions_;
  GraphBuilder builder_;
  PortQuantization port_quantization_;
  std::vector<Scope> scopes_;
  std::vector<const FunctionProto*> callers_;  ///< Those being imported, from the outermost on.
  // The forms of huge matrices that have been needed.
  std::map<const TensorProto*, Value> expanded_;
  std::map<std::pair<const TensorProto*, bool>, SparseValue> sparse_constants_;
  compose::Refusals refusals_;
  std::map<std::pair<const NodeProto*, size_t>, std::vector<OperandType>> guesses_;
};

}  // namespace plait::onnx
