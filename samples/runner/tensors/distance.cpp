#include "tensors/distance.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensors/elements.hpp"

namespace plait::runner {

Distance Measure(const Tensor& tensor, const Tensor& reference, double smallest_scale) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (tensor.GetShape() != reference.GetShape()) {
    return {kInfinity, kInfinity};
  }
  const std::vector<double> actual = ToDoubles(tensor.View());
  const std::vector<double> expected = ToDoubles(reference.View());
  Distance distance;
  double differences = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool is_same = actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
    const double gap = std::abs(actual[i] - expected[i]);
    const double difference = is_same ? 0 : std::isnan(gap) ? kInfinity : gap;
    if (difference > distance.largest) {
      distance = {0, difference, i, actual[i], expected[i]};
    }
    differences += difference * difference;
    norm += std::isfinite(expected[i]) ? expected[i] * expected[i] : 0;
  }
  const double floor = smallest_scale * smallest_scale * static_cast<double>(actual.size());
  distance.error = differences == 0          ? 0
                   : std::isinf(differences) ? kInfinity
                                             : std::sqrt(differences / std::max(norm, floor));
  return distance;
}

}  // namespace plait::runner
