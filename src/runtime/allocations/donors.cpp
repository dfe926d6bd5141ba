#include "runtime/allocations/donors.hpp"

#include <algorithm>
#include <list>
#include <map>

namespace plait {

ResultMemory PlaceResults(const LoadedNetwork& network, const Frontier& start, const Segment& last,
                          std::span<const size_t> outputs, const std::vector<bool>& is_given_up) {
  ResultMemory memory{std::vector<std::optional<size_t>>(last.outputs.size())};
  std::map<std::pair<SpaceId, size_t>, std::list<size_t>> given_up;  // by space and bytes
  for (size_t input = 0; input < is_given_up.size(); ++input) {
    if (is_given_up[input]) {
      given_up[{start.blocks[input].space, start.blocks[input].bytes}].push_back(input);
    }
  }
  for (const size_t output : outputs) {
    const SpaceId space = last.outputs[output].space;
    const size_t bytes = ByteSize(network.info.outputs[output].type.element, last.outputs[output].shape);
    if (const auto alike = given_up.find({space, bytes}); alike != given_up.end()) {
      const auto donor =
          std::ranges::find_if(alike->second, [&](size_t input) { return last.IsDeadInTime(input, output); });
      if (donor != alike->second.end()) {
        memory.donors[output] = *donor;
        alike->second.erase(donor);
      }
    }
    memory.needed.Add(*network.accounts[space], memory.donors[output] ? 0 : bytes);
  }
  return memory;
}

}  // namespace plait
