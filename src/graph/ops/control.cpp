#include "graph/ops/families.hpp"

namespace plait {
namespace {

// Their outputs follow from their nested graphs, so graph/infer.cpp stands in for a shape function.
constexpr OpDef kOps[] = {
    {.name = "If", .max_inputs = kVariadic, .outputs = kVariadic, .traits = kControlFlow},
    {.name = "Loop", .max_inputs = kVariadic, .outputs = kVariadic, .traits = kControlFlow},
};

}  // namespace

std::span<const OpDef> ControlOps() {
  return kOps;
}

}  // namespace plait
