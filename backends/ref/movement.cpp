/// Operators that place elements and compute little or nothing. Each fills its output in order.
#include <algorithm>
#include <array>
#include <optional>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "core/fail.hpp"

namespace plait::ref {
namespace {

/// Appends blocks of the inputs to the output.
class Appender {
 public:
  explicit Appender(const PlannedTensor& output) : output_(output) {}

  /// The block is `offset` elements from where `block` lies.
  void Append(const PlannedTensor& block, int64_t offset) {
    Walk(block.shape, {block.strides}).ForEach([&](const Walk::Offsets& at, int64_t /*position*/) {
      CopyElement(block, offset + at[0], output_, written_++);
    });
  }

 private:
  const PlannedTensor& output_;
  int64_t written_ = 0;
};

void Range(const Call& call) {
  const PlannedTensor& y = call.Output();
  WithWideType(y.type, [&]<class T>(T) {
    const T start = Load<T>(call.Input(0), 0);
    const T delta = Load<T>(call.Input(2), 0);
    for (int64_t i = 0; i < y.shape[0]; ++i) {
      Store(y, i, kAdd(start, kMultiply(static_cast<T>(i), delta)));
    }
  });
}

void Concat(const Call& call) {
  const PlannedTensor& y = call.Output();
  const size_t rank = y.shape.Rank();
  const size_t axis = FromFront(call.attributes.Int("axis"), rank);
  Appender output(y);
  ForEachIndex(SubAxes(y, 0, axis).shape, [&](const Shape& outer, int64_t /*position*/) {
    for (const PlannedTensor* x : call.inputs) {
      output.Append(SubAxes(*x, axis, rank), OffsetOf(x->strides, outer));
    }
  });
}

void Gather(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& indices = call.Input(1);
  const size_t axis = FromFront(call.attributes.Int("axis"), x.shape.Rank());
  const int64_t size = x.shape[axis];
  const PlannedTensor block = SubAxes(x, axis + 1, x.shape.Rank());
  const Walk each_index(indices.shape, {indices.strides});
  Appender output(call.Output());
  ForEachIndex(SubAxes(x, 0, axis).shape, [&](const Shape& outer, int64_t /*position*/) {
    each_index.ForEach([&](const Walk::Offsets& at, int64_t /*position*/) {
      const auto index = Load<int64_t>(indices, at[0]);
      if (index < -size || index >= size) {
        Fail(ErrorCode::kInvalidArgument, "index {} is out of range for axis {}, of size {}", index, axis,
             size);
      }
      output.Append(block, OffsetOf(x.strides, outer) + (index < 0 ? index + size : index) * x.strides[axis]);
    });
  });
}

// These map any position to one from 0 to before `length`.
using PadRule = int64_t (*)(int64_t position, int64_t length);

int64_t Edge(int64_t position, int64_t length) {
  return std::clamp<int64_t>(position, 0, length - 1);
}

int64_t Wrap(int64_t position, int64_t length) {
  return (position % length + length) % length;
}

int64_t Reflect(int64_t position, int64_t length) {
  const int64_t period = std::max<int64_t>(2 * (length - 1), 1);
  const int64_t phase = Wrap(position, period);
  return std::min(phase, period - phase);
}

/// The input positions from `first` on that cropping leaves, and the padding before them.
struct PadAxis {
  int64_t first = 0;
  int64_t length = 0;
  int64_t before = 0;
};

std::array<PadAxis, kMaxRank> PadAxes(const Call& call) {
  const Shape& shape = call.Input(0).shape;
  std::array<PadAxis, kMaxRank> axes;
  std::ranges::transform(shape, axes.begin(), [](int64_t size) { return PadAxis{.length = size}; });
  const Shape listed = AxesOf(call, 3, shape.Rank());
  for (size_t i = 0; i < listed.Rank(); ++i) {
    const int64_t begin = IntAt(call.Input(1), static_cast<int64_t>(i));
    const int64_t end = IntAt(call.Input(1), static_cast<int64_t>(i + listed.Rank()));
    PadAxis& axis = axes[listed[i]];
    axis.first = std::max<int64_t>(-begin, 0);
    axis.length += std::min<int64_t>(end, 0) - axis.first;
    axis.before = std::max<int64_t>(begin, 0);
  }
  return axes;
}

/// The offset of the input element that an output element repeats, if any. Constant padding has no rule.
std::optional<int64_t> PadSource(const std::array<PadAxis, kMaxRank>& axes, PadRule rule,
                                 const Strides& strides, const Shape& index) {
  int64_t offset = 0;
  for (size_t i = 0; i < index.Rank(); ++i) {
    int64_t position = index[i] - axes[i].before;
    if (position < 0 || position >= axes[i].length) {
      if (rule == nullptr) {
        return std::nullopt;
      }
      if (axes[i].length <= 0) {
        Fail(ErrorCode::kInvalidArgument, "axis {} is empty, so it has nothing to pad with", i);
      }
      position = rule(position, axes[i].length);
    }
    offset += (axes[i].first + position) * strides[i];
  }
  return offset;
}

void Pad(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const std::string& mode = call.attributes.String("mode");
  const PadRule rule = mode == "edge" ? Edge : mode == "wrap" ? Wrap : mode == "reflect" ? Reflect : nullptr;
  const std::array<PadAxis, kMaxRank> axes = PadAxes(call);
  ForEachIndex(y.shape, [&](const Shape& index, int64_t position) {
    if (const std::optional<int64_t> source = PadSource(axes, rule, x.strides, index)) {
      CopyElement(x, *source, y, position);
    } else if (call.HasInput(2)) {
      CopyElement(call.Input(2), 0, y, position);
    } else {
      Store(y, position, 0);
    }
  });
}

void NonZero(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const int64_t count = y.shape[1];
  int64_t found = 0;
  ForEachIndex(x.shape, [&](const Shape& index, int64_t /*position*/) {
    if (Load(x, OffsetOf(x.strides, index)) == 0) {
      return;
    }
    for (size_t axis = 0; axis < index.Rank() && found < count; ++axis) {
      y.As<int64_t>()[static_cast<int64_t>(axis) * count + found] = index[axis];
    }
    ++found;
  });
  if (found != count) {
    Fail(ErrorCode::kInvalidArgument, "the count is {}, but {} elements are not zero", count, found);
  }
}

constexpr KernelDef kKernels[] = {
    {"Range", Range}, {"Concat", Concat}, {"Gather", Gather}, {"Pad", Pad}, {"NonZero", NonZero},
};

}  // namespace

std::span<const KernelDef> MovementKernels() {
  return kKernels;
}

}  // namespace plait::ref
