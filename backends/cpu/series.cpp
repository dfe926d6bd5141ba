/// Operators that fill their output as they count along: Range, Random, NonZero and the running totals.
#include <array>

#include "backends/cpu/indexing.hpp"
#include "backends/cpu/types.hpp"
#include "core/fail.hpp"
#include "core/strides.hpp"
#include "graph/ops/indexing.hpp"

namespace plait::cpu {
namespace {

/// Floats count and add up in f64, so that a long series does not drift.
template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;

/// Sets each element of the output to `element(position)`.
template <class T, class Element>
void Generate(const PlannedTensor& y, const RunContext& context, const Element& element) {
  ForEachItem(context, y.shape.Elements(), 1, [element, out = y.As<T>()](int64_t i, size_t /*worker*/) {
    out[i] = static_cast<T>(element(i));
  });
}

template <class T>
class Range final : public Workload {
 public:
  explicit Range(const Offer& offer) : Workload(offer.kernels, "range") {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const Wide<T> start = *tensors.Input(0).As<const T>();
    const Wide<T> delta = *tensors.Input(2).As<const T>();
    Generate<T>(tensors.Output(), context,
                [=](int64_t i) { return Plus()(start, Times()(static_cast<Wide<T>>(i), delta)); });
  }
};

class Random final : public Workload {
 public:
  explicit Random(const Offer& offer)
      : Workload(offer.kernels, "random"), seed_(offer.node.attributes.Int("seed")) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    Generate<float>(tensors.Output(), context, [seed = seed_](int64_t i) { return RandomAt(seed, i); });
  }

 private:
  int64_t seed_;
};

template <class T>
class NonZero final : public Workload {
 public:
  explicit NonZero(const Offer& offer) : Workload(offer.kernels, "non_zero") {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& /*context*/) const override {
    const Shape& shape = tensors.Input(0).shape;
    const auto* x = tensors.Input(0).As<const T>();
    auto* y = tensors.Output().As<int64_t>();
    const int64_t count = tensors.Output().shape[1];
    const int64_t length = shape.Back();
    const Shape rows(std::span(shape.begin(), shape.end() - 1));
    int64_t* columns = y + static_cast<int64_t>(rows.Rank()) * count;
    Shape row = Shape::Filled(rows.Rank(), 0);
    int64_t found = 0;
    for (const auto* end = x + shape.Elements(); x != end; x += length, NextIndex(row, rows)) {
      const int64_t first = std::min(found, count);
      // The store does not depend on the element, which a mask would make a poor branch.
      for (int64_t column = 0; column < length; ++column) {
        if (found < count) {
          columns[found] = column;
        }
        found += x[column] != 0 ? 1 : 0;
      }
      for (size_t axis = 0; axis < row.Rank(); ++axis) {
        std::fill(y + axis * count + first, y + axis * count + std::min(found, count), row[axis]);
      }
    }
    if (found != count) {
      Fail(ErrorCode::kInvalidArgument, "the count is {}, but {} elements are not zero", count, found);
    }
  }
};

template <class T, class Function, int kIdentity>
class Cumulative final : public Workload {
 public:
  explicit Cumulative(const Offer& offer)
      : Workload(offer.kernels, "cumulative"),
        exclusive_(offer.node.attributes.Int("exclusive") != 0),
        reverse_(offer.node.attributes.Int("reverse") != 0) {}

  bool CanOverwrite(size_t input) const override { return input == 0; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const Shape& shape = tensors.Output().shape;
    const size_t axis = FromFront(IntAt(tensors.Input(1), 0), shape.Rank());
    const int64_t length = shape[axis];
    const int64_t width = SizeOfAxes(shape, axis + 1, shape.Rank());
    const int64_t bands = DivideUp(width, kBand);
    const int64_t step = reverse_ ? -width : width;
    ForEachItem(context, SizeOfAxes(shape, 0, axis) * bands, length * std::min(width, kBand),
                [&](int64_t item, size_t /*worker*/) {
                  const int64_t column = item % bands * kBand;
                  const int64_t first =
                      (item / bands * length + (reverse_ ? length - 1 : 0)) * width + column;
                  const T* x = tensors.Input(0).As<const T>() + first;
                  T* y = tensors.Output().As<T>() + first;
                  if (width == 1) {
                    Accumulate<1>(x, y, length, step, 1);
                  } else {
                    Accumulate<kBand>(x, y, length, step, std::min(kBand, width - column));
                  }
                });
  }

 private:
  /// Lines that lie side by side are summed together, this many at a time.
  static constexpr int64_t kBand = 64;

  template <int64_t kMostLines>
  void Accumulate(const T* x, T* y, int64_t length, int64_t step, int64_t lines) const {
    std::array<Wide<T>, kMostLines> totals{};
    totals.fill(kIdentity);
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t line = 0; line < std::min(lines, kMostLines); ++line) {
        const Wide<T> next = Function()(totals[line], Wide<T>{x[i * step + line]});
        y[i * step + line] = static_cast<T>(exclusive_ ? totals[line] : next);
        totals[line] = next;
      }
    }
  }

  bool exclusive_;
  bool reverse_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateSeries(const Offer& offer) {
  const std::string_view op = offer.node.op;
  const DataType type = offer.node.inputs[0].type->element;
  if (op == "Random") {
    return std::make_unique<Random>(offer);
  }
  if (op == "NonZero") {
    return ForType<float, int64_t, int32_t, uint8_t, bool>(
        type, [&]<class T>(T) { return std::make_unique<NonZero<Stored<T>>>(offer); });
  }
  return ForType<float, int64_t, int32_t>(type, [&]<class T>(T) -> std::unique_ptr<IWorkload> {
    if (op == "CumSum") {
      return std::make_unique<Cumulative<T, Plus, 0>>(offer);
    }
    if (op == "CumProd") {
      return std::make_unique<Cumulative<T, Times, 1>>(offer);
    }
    return op == "Range" ? std::make_unique<Range<T>>(offer) : nullptr;
  });
}

}  // namespace plait::cpu
