/// Checks what a caller passes against a network's inputs and outputs.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <plait/runtime.hpp>

#include "plan/segment.hpp"

namespace plait {

/// The input or output of this name, or at `position` if the name is empty. `kind` is "input" or "output".
size_t FindPort(const std::vector<TensorInfo>& ports, std::string_view name, size_t position,
                std::string_view kind);

/// Whether every size of every input is fixed or bounded.
bool HasLargestShapes(const std::vector<TensorInfo>& ports);

/// Puts the shapes into `start`, with the fixed or largest shape for each input that is left out.
void MatchShapes(const std::vector<TensorInfo>& ports, const InputShapes& shapes, Frontier& start);

/// The caller's tensors for one run, in the network's order. No method allocates unless it throws.
class RunArguments {
 public:
  explicit RunArguments(const NetworkInfo& info)
      : info_(info), inputs_(info.inputs.size()), outputs_(info.outputs.size()) {}

  /// Also puts their shapes into `start`.
  void MatchInputs(std::span<const TensorView> inputs, Frontier& start);
  void MatchOutputs(std::span<OutputBuffer> outputs);
  /// Checks that the buffers hold results of these shapes and overlap nothing, and writes the shapes into
  /// them.
  void SetOutputShapes(std::span<const Shape> shapes);

  void CheckApartFrom(std::span<const std::byte> working, bool with_outputs) const;

  std::byte* AddressOf(const Block& block) const;

 private:
  const NetworkInfo& info_;
  std::vector<const TensorView*> inputs_;
  std::vector<OutputBuffer*> outputs_;
};

}  // namespace plait
