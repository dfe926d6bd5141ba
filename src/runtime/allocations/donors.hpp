#pragma once

#include <optional>
#include <span>
#include <vector>

#include "plan/segment.hpp"
#include "runtime/load/network.hpp"

namespace plait {

/// Where the results of a run that leaves them on their backends get their memory.
struct ResultMemory {
  /// For each output of the network, the input whose memory it takes over, if any.
  std::vector<std::optional<size_t>> donors;
  Amounts needed;  ///< For the others among those asked about.
};

/// `start` and `last` are of one run. `is_given_up` says for each input whether nothing else will read it.
ResultMemory PlaceResults(const LoadedNetwork& network, const Frontier& start, const Segment& last,
                          std::span<const size_t> outputs, const std::vector<bool>& is_given_up);

}  // namespace plait
