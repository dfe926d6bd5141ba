#pragma once

#include <memory>

#include "plan/segment.hpp"

namespace plait {

/// The frontier before the first instruction, with every input still a scalar.
Frontier StartOf(const Program& program);
/// Gives one input of such a frontier its type, shape and place. It does not allocate.
void SetInput(Frontier& start, size_t input, DataType type, const Shape& shape, SpaceId space);

/// Plans from `entry` until the end, or until a shape or a branch depends on data. Throws, naming the node,
/// if the shapes do not fit. `guide` is a segment whose arenas this one should fit in if it can.
std::unique_ptr<Segment> PlanSegment(const Program& program, const Frontier& entry,
                                     const Segment* guide = nullptr);

}  // namespace plait
