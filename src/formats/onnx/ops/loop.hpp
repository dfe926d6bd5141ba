/// Counted loops with scan outputs, on the primitive Loop, which has neither.
#pragma once

#include <functional>

#include "formats/onnx/node.hpp"

namespace plait::onnx {

/// What goes into one round, and what comes out of it.
struct Round {
  Value counter;    ///< i64[], from 0. Only going in.
  Value condition;  ///< bool[]. If a round gives none, it stays as it was.
  Operands carried;
  Values scanned;  ///< Only coming out.
};

struct CountedLoop {
  /// The loop ends at whichever of these that are given comes first.
  Value trip_count;
  Value condition;
  Operands initial;
  /// One for each scan output. After no round at all, a size that inference cannot tell is this one's, or 0.
  std::span<const ValueInfoProto> scan_outputs;
  /// May be called more than once. Only what the last call built is kept.
  std::function<Round(const Round&)> body;
  /// Tells apart the loops of one node.
  size_t number = 0;
};

/// Returns the last carried values, and then each scan output with the rounds along a new first axis.
Operands BuildLoop(Node& node, const CountedLoop& loop);

/// What an optional holds, and an error if it is absent. Anything else as it is.
Operand ContentOf(Node& node, Operand optional);
/// The tensors that these are. `what` names them in an error.
Values TensorsOf(Node& node, std::span<const Operand> operands, std::string_view what);
Operands OperandsOf(const Values& tensors);

}  // namespace plait::onnx
