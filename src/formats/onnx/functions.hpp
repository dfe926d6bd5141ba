/// The functions that a model defines for itself.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>

#include "formats/onnx/proto.hpp"

namespace plait::onnx {

class Functions {
 public:
  /// Functions that each call the next twice unfold from a small file into more than any memory holds.
  /// `most_bytes` bounds that.
  Functions(const std::vector<FunctionProto>& functions, size_t most_bytes);

  /// Null if the node calls none.
  const FunctionProto* Find(const NodeProto& call) const;
  /// The function's graph as this node calls it, through ResolveNames: with the node's attributes in place,
  /// with its name before those of the nodes, and with only the inputs that it gives and the outputs that it
  /// needs. It lasts as long as this object.
  const GraphProto& Instantiate(const FunctionProto& function, const NodeProto& call);

 private:
  struct Call;
  void Specialize(GraphProto& graph, const Call& call);
  void Spend(size_t bytes);

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
  std::map<const NodeProto*, GraphProto> instances_;
  std::deque<std::string> names_;  ///< One for each node of each instance.
  size_t most_bytes_;
  size_t bytes_ = 0;
};

}  // namespace plait::onnx
