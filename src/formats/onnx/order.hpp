#pragma once

#include <string>

#include "formats/onnx/proto.hpp"

namespace plait::onnx {

/// Checks that each name is defined once and that there is no cycle, then tidies the graph and those nested
/// in it:
///   - nodes are in topological order, which is the file's if that will do;
///   - inputs that are also initializers are no longer inputs;
///   - initializers that nothing reads are gone, and outputs of nodes that nothing reads have empty names.
void ResolveNames(GraphProto& graph);

/// "Conv" or "com.microsoft.QLinearAdd", made safe to print.
std::string OperatorName(const NodeProto& node);
/// `node "up3" (Resize)`, to put before a message.
std::string Describe(const NodeProto& node);

}  // namespace plait::onnx
