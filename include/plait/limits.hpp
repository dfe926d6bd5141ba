#pragma once

#include <cstddef>

#include <plait/tensor.hpp>

namespace plait {

/// The most that a model may ask for. One that asks for more is refused with ErrorCode::kOverLimit, by a
/// message that names the limit. docs/untrusted.md says what to set for files from strangers.
struct Limits {
  /// The axes of a tensor. It can only be lowered.
  size_t rank = kMaxRank;
  /// plait's own nodes, of which one node of a file may make several, with those of nested graphs.
  size_t nodes = size_t{1} << 22;
  /// How deep If, Loop, functions and subgraphs lie in each other. Each level takes room on the stack.
  size_t nesting = 64;
  /// One input, constant or result: at load where its shape is known, and else when a run is planned.
  size_t tensor_bytes = size_t{64} << 30;
  /// All that reading makes beside the file: external data, sparse weights spelled out, and copies.
  size_t reading_bytes = size_t{256} << 30;
  /// The nodes that the calls of ONNX functions unfold into.
  size_t function_bytes = size_t{256} << 20;
  /// The elements and terms that constant folding may work through, beyond 64 for each element of the
  /// model's own constants. Passing it is no error: what is left is computed in each run.
  size_t folding_steps = size_t{1} << 30;
};

}  // namespace plait
