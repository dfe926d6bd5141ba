#include "runtime/allocations/donors.hpp"

#include <algorithm>

namespace plait {
namespace {

bool IsDeadInTime(const Segment& last, size_t input, size_t output) {
  const auto is_input = [&](const Block& block) {
    return block.kind == Block::Kind::kInput && block.position == input;
  };
  const auto is_pair = [&](const Donation& pair) { return pair.input == input && pair.output == output; };
  return std::ranges::none_of(last.entry.blocks, is_input) || std::ranges::any_of(last.donations, is_pair);
}

}  // namespace

ResultMemory PlaceResults(const LoadedNetwork& network, const Frontier& start, const Segment& last,
                          std::span<const size_t> outputs, const std::vector<bool>& is_given_up) {
  ResultMemory memory{std::vector<std::optional<size_t>>(last.outputs.size())};
  for (const size_t output : outputs) {
    const SpaceId space = last.outputs[output].space;
    const size_t bytes = ByteSize(network.info.outputs[output].type.element, last.outputs[output].shape);
    for (size_t input = 0; input < is_given_up.size() && !memory.donors[output]; ++input) {
      if (is_given_up[input] && start.blocks[input].space == space && start.blocks[input].bytes == bytes &&
          IsDeadInTime(last, input, output) && std::ranges::count(memory.donors, std::optional(input)) == 0) {
        memory.donors[output] = input;
      }
    }
    memory.needed.Add(*network.accounts[space], memory.donors[output] ? 0 : bytes);
  }
  return memory;
}

}  // namespace plait
