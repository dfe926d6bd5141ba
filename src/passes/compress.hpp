/// Storing f32 constants in fewer bits. The passes at load undo what a backend has no use for.
#pragma once

#include <vector>

#include <plait/model.hpp>

#include "graph/graph.hpp"

namespace plait {

/// Replaces the weights of products, recurrent cells and tables by a Cast or a Dequantize of narrower
/// constants. Returns what that did to each that changed.
std::vector<WeightChange> CompressWeights(ModelData& model, WeightFormat format);

/// Replaces each large constant that f16 holds exactly by a Cast of it, as it was before `fold`.
void KeepHalves(ModelData& model);

}  // namespace plait
