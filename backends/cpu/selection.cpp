/// TopK and NonMaxSuppression.
#include <bit>
#include <limits>
#include <utility>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/indexing.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/types.hpp"
#include "core/strides.hpp"
#include "graph/ops/indexing.hpp"

namespace plait::cpu {
namespace {

/// Candidates sort best first: by falling key, and then by position.
struct Candidate {
  int64_t key;
  int64_t position;

  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

/// An integer that is ordered as `x` is, with NaN highest and both zeros alike.
template <class T>
int64_t KeyOf(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    // In integers, since a branch on the sign would be mispredicted. Denormals count as zero.
    constexpr auto kSmallest = std::bit_cast<int32_t>(std::numeric_limits<float>::min());
    constexpr int32_t kHighest = std::numeric_limits<int32_t>::max();
    const int32_t sign = std::bit_cast<int32_t>(x) >> 31;
    const int32_t magnitude = std::bit_cast<int32_t>(x) & kHighest;
    return std::isnan(x) ? kHighest : magnitude < kSmallest ? 0 : (magnitude ^ sign) - sign;
  } else {
    return x;
  }
}

/// The elements along the axis of TopK, and the room in which the best of them are found.
struct Line {
  const void* x;
  int64_t stride;
  int64_t length;
  bool largest;
  std::span<Candidate> room;
};

/// Leaves the best `count` at the start of the room, in order. Whenever that is full it is cut back to them,
/// and the worst of them keeps most later elements out with one comparison.
template <class T>
void Select(const Line& line, int64_t count) {
  const int64_t flip = line.largest ? 0 : -1;
  const auto key = [&](int64_t i) { return KeyOf(static_cast<const T*>(line.x)[i * line.stride]) ^ flip; };
  Candidate* const room = line.room.data();
  const int64_t capacity = std::ssize(line.room);
  int64_t i = 0;
  for (; i < capacity; ++i) {
    room[i] = {key(i), i};
  }
  for (int64_t size = capacity;;) {
    std::nth_element(room, room + count - 1, room + size);
    if (i == line.length) {
      return std::sort(room, room + count - 1);
    }
    const int64_t threshold = room[count - 1].key;
    for (size = count; i < line.length && size < capacity; ++i) {
      if (const int64_t next = key(i); next > threshold) {
        room[size++] = {next, i};
      }
    }
  }
}

class TopK final : public Workload {
 public:
  using Selector = void (*)(const Line& line, int64_t count);

  TopK(const Offer& offer, Selector select)
      : Workload(offer.kernels, "top_k"),
        select_(select),
        axis_(offer.node.attributes.Int("axis")),
        largest_(offer.node.attributes.Int("largest") != 0) {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    constexpr int64_t kLeastSpare = 32;
    const PlannedTensor& x = tensors.Input(0);
    const PlannedTensor& y = tensors.Output();
    const size_t axis = FromFront(axis_, x.shape.Rank());
    Shape lines = y.shape;
    const int64_t count = std::exchange(lines[axis], 1);
    State state{.outer = NestOver(lines, x, y),
                .along = {x.shape[axis], {x.strides[axis], y.strides[axis]}},
                .count = count,
                .room = std::min(x.shape[axis], 2 * count + kLeastSpare)};
    state.inner = state.outer.TakeInnermost();
    state.is_arg_max = largest_ && count == 1 && x.type == DataType::kFloat32 &&
                       x.shape[axis] <= std::numeric_limits<int32_t>::max();
    ExecutionData data{.kernel = state.is_arg_max ? arg_max_ : Kernel(),
                       .scratch_bytes = workers * state.room * sizeof(Candidate)};
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const int64_t width = state.inner.size;
    // Short lines go in whole vectors.
    const int64_t band = std::min(width, state.along.size < kTaskCost / kBand ? kBand : 1);
    const int64_t bands = DivideUp(width, band);
    ForEachItem(
        context, state.outer.Steps() * bands, band * state.along.size, [&](int64_t item, size_t worker) {
          const int64_t first = item % bands * band;
          const int64_t lines = std::min(band, width - first);
          Offsets<2> at = state.outer.OffsetsAt(item / bands);
          state.inner.Advance(at, first);
          if (state.is_arg_max) {
            return FindMaxima(tensors, state, at, lines);
          }
          const std::span room(static_cast<Candidate*>(data.scratch) + worker * state.room, state.room);
          for (int64_t line = 0; line < lines; ++line, state.inner.Advance(at, 1)) {
            SortLine(tensors, state, at, room);
          }
        });
  }

 private:
  static constexpr int64_t kBand = 64;

  /// The loops have the strides of the input and of the outputs.
  struct State {
    LoopNest<2> outer;
    Loop<2> inner;
    Loop<2> along;
    int64_t count;
    int64_t room;
    bool is_arg_max;
  };

  void FindMaxima(const WorkingMemDescriptor& tensors, const State& state, Offsets<2> at,
                  int64_t lines) const {
    const float* x = tensors.Input(0).As<const float>();
    int64_t* positions = tensors.Output(1).As<int64_t>() + at[1];
    Table().arg_max({x + at[0], state.inner.strides[0], state.along.strides[0]}, lines, state.along.size,
                    positions);
    for (int64_t line = 0; line < lines; ++line, state.inner.Advance(at, 1)) {
      tensors.Output().As<float>()[at[1]] = x[at[0] + positions[line] * state.along.strides[0]];
    }
  }

  void SortLine(const WorkingMemDescriptor& tensors, const State& state, const Offsets<2>& at,
                std::span<Candidate> room) const {
    const int64_t bytes = ElementBytes(tensors.Output());
    const std::byte* x = tensors.Input(0).As<const std::byte>() + at[0] * bytes;
    select_({x, state.along.strides[0], state.along.size, largest_, room}, state.count);
    CopyChunks(state.count, bytes, tensors.Output().As<std::byte>() + at[1] * bytes,
               state.along.strides[1] * bytes,
               [&](int64_t place) { return x + room[place].position * state.along.strides[0] * bytes; });
    for (int64_t place = 0; place < state.count; ++place) {
      tensors.Output(1).As<int64_t>()[at[1] + place * state.along.strides[1]] = room[place].position;
    }
  }

  Selector select_;
  int64_t axis_;
  bool largest_;
  std::string arg_max_ = NameOf("top_k.arg_max");
};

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

std::unique_ptr<IWorkload> CreateTopK(const Offer& offer) {
  if (offer.node.op != "TopK") {
    return nullptr;
  }
  return ForType<float, int64_t, int32_t, int8_t, uint8_t>(
      offer.node.outputs[0].element, [&]<class T>(T) { return std::make_unique<TopK>(offer, Select<T>); });
}

std::unique_ptr<IWorkload> CreateNonMaxSuppression(const Offer& offer) {
  return offer.node.op == "NonMaxSuppression" ? std::make_unique<NonMaxSuppression>(offer) : nullptr;
}

}  // namespace plait::cpu
