#pragma once

#include <optional>
#include <string>
#include <vector>

#include <plait/sparse.hpp>

#include "options.hpp"
#include "text/print.hpp"

namespace plait::runner {

/// One input, and what has been settled of it.
struct Slot {
  const TensorInfo* info = nullptr;
  std::optional<SparsePort> matrix;
  std::optional<std::string> source;  ///< A file or a number.
  std::optional<Shape> shape;
  std::vector<Tensor> tensors;  ///< From its file.

  std::string Label() const { return "input " + Quoted(info->name); }
};

/// One for each of WholePorts(), with what the options say of it. They point into `network`.
std::vector<Slot> ParseOptions(const NetworkInfo& network, const InputOptions& options);

/// With kDynamic for the unknown sizes; empty if even the rank is unknown.
std::optional<Shape> DeclaredShape(const Slot& slot);
/// Throws unless the model takes the shape. That of a matrix may leave out its entries.
void CheckShape(const Slot& slot, const Shape& shape);

}  // namespace plait::runner
