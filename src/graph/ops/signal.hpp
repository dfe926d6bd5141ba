#pragma once

#include <cstddef>
#include <cstdint>

#include <plait/execution.hpp>

namespace plait {

/// What the shape inputs of a Dft come to in a plan.
struct DftGeometry {
  explicit DftGeometry(const WorkingMemDescriptor& tensors);

  size_t axis;
  int64_t length;
  /// The shape of the output, with size 1 along the transform and the parts of a number.
  Shape lines;
};

}  // namespace plait
