/// TopK.
#include <limits>
#include <utility>

#include "backends/cpu/candidate.hpp"
#include "backends/cpu/chunks.hpp"
#include "backends/cpu/indexing.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/types.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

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
    const int64_t bytes = ElementBytes(tensors.Output().type);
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

}  // namespace

std::unique_ptr<IWorkload> CreateTopK(const Offer& offer) {
  if (offer.node.op != "TopK") {
    return nullptr;
  }
  return ForType<float, int64_t, int32_t, int8_t, uint8_t>(
      offer.node.outputs[0].element, [&]<class T>(T) { return std::make_unique<TopK>(offer, Select<T>); });
}

}  // namespace plait::cpu
