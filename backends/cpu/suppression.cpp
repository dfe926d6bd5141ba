/// NonMaxSuppression.
#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/candidate.hpp"
#include "backends/cpu/indexing.hpp"
#include "graph/ops/indexing.hpp"

namespace plait::cpu {
namespace {

/// Each class of each image is a task.
class NonMaxSuppression final : public Workload {
 public:
  explicit NonMaxSuppression(const Offer& offer) : Workload(offer.kernels, "non_max_suppression") {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    return {.kernel = Kernel(), .scratch_bytes = workers * ScratchOfWorker(tensors)};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const Shape& shape = tensors.Output().shape;
    const int64_t boxes = tensors.Input(0).shape[1];
    ForEachItem(context, shape[0] * shape[1], boxes, [&](int64_t task, size_t worker) {
      void* scratch = static_cast<std::byte*>(data.scratch) + worker * ScratchOfWorker(tensors);
      const std::span room(static_cast<Candidate*>(scratch), boxes);
      const size_t count =
          Screen(tensors.Input(1).As<const float>() + task * boxes, OptionalInput(tensors, 4), room);
      Suppress(tensors.Input(0).As<const float>() + task / shape[1] * boxes * 4, *OptionalInput(tensors, 3),
               room.first(count), reinterpret_cast<Box*>(room.data() + boxes),
               std::span(tensors.Output().As<int64_t>() + task * shape[2], shape[2]));
    });
  }

 private:
  static size_t ScratchOfWorker(const WorkingMemDescriptor& tensors) {
    return tensors.Input(0).shape[1] * sizeof(Candidate) + tensors.Output().shape[2] * sizeof(Box);
  }

  /// Lists the boxes that pass the threshold, if there is one, and counts them.
  static size_t Screen(const float* scores, const float* threshold, std::span<Candidate> room) {
    size_t count = 0;
    for (int64_t i = 0; i < std::ssize(room); ++i) {
      if (threshold != nullptr ? scores[i] > *threshold : !std::isnan(scores[i])) {
        room[count++] = {KeyOf(scores[i]), i};
      }
    }
    return count;
  }

  /// A heap, since the output is often full long before the candidates are used up.
  static void Suppress(const float* corners, float threshold, std::span<Candidate> heap, Box* kept,
                       std::span<int64_t> chosen) {
    const auto is_worse = [](const Candidate& a, const Candidate& b) { return b < a; };
    std::make_heap(heap.begin(), heap.end(), is_worse);
    std::ranges::fill(chosen, -1);
    for (size_t count = 0; count < chosen.size() && !heap.empty(); heap = heap.first(heap.size() - 1)) {
      std::pop_heap(heap.begin(), heap.end(), is_worse);
      const float* at = corners + 4 * heap.back().position;
      const Box box = Box::Between(at[0], at[1], at[2], at[3]);
      if (std::none_of(kept, kept + count,
                       [&](const Box& better) { return better.Overlaps(box, threshold); })) {
        kept[count] = box;
        chosen[count++] = heap.back().position;
      }
    }
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreateNonMaxSuppression(const Offer& offer) {
  return offer.node.op == "NonMaxSuppression" ? std::make_unique<NonMaxSuppression>(offer) : nullptr;
}

}  // namespace plait::cpu
