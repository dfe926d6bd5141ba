#include "plan/segment.hpp"

#include <algorithm>
#include <functional>

namespace plait {
namespace {

template <class T>
size_t BytesOf(const std::vector<T>& items) {
  return std::span(items.data(), items.capacity()).size_bytes();
}

size_t BytesOf(const std::vector<Block>& blocks) {
  size_t bytes = blocks.capacity() * sizeof(Block);
  for (const Block& block : blocks) {
    bytes += block.contents.capacity();
  }
  return bytes;
}

size_t BytesOf(const Frontier& frontier) {
  return BytesOf(frontier.blocks) + BytesOf(frontier.values) + BytesOf(frontier.output_spaces);
}

}  // namespace

bool LiveValue::operator==(const LiveValue& other) const {
  const PlacedTensor& a = tensor;
  const PlacedTensor& b = other.tensor;
  return slot == other.slot && a.shape == b.shape && a.strides == b.strides && a.type == b.type &&
         a.data == b.data && a.block == b.block && a.space == b.space && a.offset == b.offset &&
         a.may_have_gaps == b.may_have_gaps;
}

Call* Segment::CallOf(size_t workload) {
  // Calls are in the order of their workloads, but for the copies, which a Yield makes for an earlier one.
  auto begin = calls.begin();
  for (auto end = calls.end(); begin != end;) {
    const auto middle = begin + (end - begin) / 2;
    const auto own = std::find_if_not(middle, end, std::mem_fn(&Call::is_copy));
    if (own == end || own->workload_index > workload) {
      end = middle;
    } else if (own->workload_index < workload) {
      begin = own + 1;
    } else {
      return &*own;
    }
  }
  return nullptr;
}

std::optional<SpaceId> Segment::OnlyDevice() const {
  const SpaceId device = outputs.empty() ? kHostSpace : outputs.front().space;
  bool is_only = device != kHostSpace &&
                 std::ranges::count(outputs, device, &PlannedOutput::space) == std::ssize(outputs);
  for (SpaceId space = kHostSpace + 1; space < arenas.size(); ++space) {
    is_only = is_only && arenas[space].is_space_used == (space == device);
  }
  return is_only ? std::optional(device) : std::nullopt;
}

bool Segment::IsDeadInTime(size_t input, size_t output) const {
  return input >= last_reads.size() || last_reads[input] < outputs[output].first_write ||
         std::ranges::binary_search(overwrites, Overwrite{input, output});
}

size_t Segment::Bytes() const {
  size_t bytes = sizeof(Segment) + BytesOf(entry) + BytesOf(exit) + BytesOf(outputs) + BytesOf(overwrites) +
                 BytesOf(last_reads) + BytesOf(lifetimes) + BytesOf(arenas) + BytesOf(blocks) +
                 BytesOf(origins) + tensors.size() * sizeof(PlacedTensor) + BytesOf(callers_tensors) +
                 BytesOf(launches) + BytesOf(steps) + BytesOf(errors);
  for (const Call& call : calls) {
    bytes += sizeof(Call) + call.tensors.inputs.size_bytes() + call.tensors.outputs.size_bytes() +
             call.execution.second.state_bytes;
  }
  return bytes;
}

}  // namespace plait
