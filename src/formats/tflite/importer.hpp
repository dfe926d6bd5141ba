#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <plait/graph_builder.hpp>

#include "formats/compose/refusals.hpp"
#include "formats/tflite/file.hpp"
#include "formats/tflite/tensor.hpp"
#include "formats/tflite/variables.hpp"

namespace plait::tflite {

class Node;

/// One use of a subgraph, with the values that its tensors have so far.
struct Frame {
  int64_t index = 0;
  const schema::Subgraph* subgraph = nullptr;
  std::unordered_map<int64_t, Value> values;
};

/// What the operators of one model share while they are translated.
class Importer {
 public:
  Importer(std::string name, const File& file) : file_(file), builder_(std::move(name), file.GetLimits()) {}

  Model ImportModel(std::string_view signature);
  /// Adds the operators of a subgraph to the graph that the builder is in, and returns its outputs.
  Values ImportSubgraph(int64_t index, const Values& inputs);

  GraphBuilder& Builder() { return builder_; }
  const File& GetFile() const { return file_; }
  Variables& GetVariables() { return variables_; }
  /// The reference stays valid.
  const TensorSpec& Spec(const Frame& frame, int64_t tensor);
  /// What the tensor was last given, or else its constant.
  Value ValueOf(const Frame& frame, int64_t tensor);
  /// A variable tensor keeps it for the next run.
  void Assign(Frame& frame, int64_t tensor, Value value);

 private:
  /// A subgraph, and a tensor of it.
  using TensorKey = std::pair<int64_t, int64_t>;

  void ImportEntry(int64_t index, const schema::Signature* signature);
  void NameResults(const Frame& frame, const std::vector<std::string>& names);
  Value AddInput(const Frame& frame, int64_t tensor, const std::string& name);
  Values Run(Frame& frame, const Values& inputs);
  /// Notes what an operator lacks and stands in for its outputs, so that those after it are looked at too.
  void ImportOrRefuse(Frame& frame, const schema::Operator& op);
  /// Whether LiteRT runs it only once, and it writes a variable tensor.
  bool GivesFirstValue(Node& node);
  Value StandIn(const Frame& frame, int64_t tensor);
  void Spend(int64_t steps);

  const File& file_;
  GraphBuilder builder_;
  Variables variables_{builder_, file_};
  compose::Refusals refusals_;
  std::map<TensorKey, TensorSpec> specs_;
  std::map<TensorKey, Value> constants_;
  std::vector<int64_t> callers_;  ///< The subgraphs that are being imported, from the outermost on.
  int64_t entry_ = 0;
  int64_t steps_left_ = 0;
};

}  // namespace plait::tflite
