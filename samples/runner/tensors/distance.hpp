#pragma once

#include <cstddef>

#include <plait/tensor.hpp>

namespace plait::runner {

/// How far a tensor is from a reference.
struct Distance {
  double error = 0;    ///< Relative, in the Euclidean norm. Infinite for another shape, or a NaN on one side.
  double largest = 0;  ///< The difference of the element that differs most.
  size_t worst = 0;    ///< That element.
  double actual = 0;
  double expected = 0;
};

/// A reference whose root mean square is below `smallest_scale` counts as that large.
Distance Measure(const Tensor& tensor, const Tensor& reference, double smallest_scale);

}  // namespace plait::runner
