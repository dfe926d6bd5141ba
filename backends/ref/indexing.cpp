/// Gathers and scatters, selection by rank, running totals, random numbers and determinants.
#include "graph/ops/indexing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"

namespace plait::ref {
namespace {

/// Calls `visit(index in the table, index among the picked)` for each element that the indices pick from
/// input 0, in row-major order. `picked` is their shape.
template <class Visit>
void ForEachPickedElement(const Call& call, const Shape& picked, const Visit& visit) {
  const Shape& table = call.Input(0).shape;
  const PlannedTensor& indices = call.Input(1);
  const size_t axis = FromFront(call.attributes.Int("axis"), table.Rank());
  ForEachIndex(picked, [&](const Shape& index, int64_t /*position*/) {
    Shape source = index;
    source[axis] = CheckIndex(Load<int64_t>(indices, OffsetOf(indices.strides, index)), axis, table[axis]);
    visit(source, index);
  });
}

/// The same, for indices whose last axis holds coordinates.
template <class Visit>
void ForEachPickedSlice(const Call& call, const Shape& picked, size_t batch_axes, const Visit& visit) {
  const Shape& table = call.Input(0).shape;
  const PlannedTensor& indices = call.Input(1);
  const size_t leading = indices.shape.Rank() - 1;
  ForEachIndex(picked, [&](const Shape& index, int64_t /*position*/) {
    const int64_t first = OffsetOf(indices.strides, Shape(std::span(index.begin(), leading)));
    Shape source(std::span(index.begin(), batch_axes));
    for (int64_t i = 0; i < indices.shape.Back(); ++i) {
      const size_t axis = source.Rank();
      source.Append(
          CheckIndex(Load<int64_t>(indices, first + i * indices.strides.Back()), axis, table[axis]));
    }
    std::for_each(index.begin() + leading, index.end(), [&](int64_t within) { source.Append(within); });
    visit(source, index);
  });
}

auto Gatherer(const Call& call) {
  return [&x = call.Input(0), &y = call.Output()](const Shape& source, const Shape& index) {
    CopyElement(x, OffsetOf(x.strides, source), y, OffsetOf(y.strides, index));
  };
}

auto Scatterer(const Call& call) {
  return [&updates = call.Input(2), &y = call.Output(), &reduction = call.attributes.String("reduction")](
             const Shape& target, const Shape& index) {
    const int64_t from = OffsetOf(updates.strides, index);
    const int64_t to = OffsetOf(y.strides, target);
    if (reduction == "none") {
      return CopyElement(updates, from, y, to);
    }
    WithWideType(y.type, [&]<class T>(T) {
      const T a = Load<T>(y, to);
      const T b = Load<T>(updates, from);
      Store(y, to,
            reduction == "add"   ? kAdd(a, b)
            : reduction == "mul" ? kMultiply(a, b)
            : reduction == "min" ? kMinimum(a, b)
                                 : kMaximum(a, b));
    });
  };
}

void GatherElements(const Call& call) {
  ForEachPickedElement(call, call.Output().shape, Gatherer(call));
}

void GatherND(const Call& call) {
  ForEachPickedSlice(call, call.Output().shape, call.attributes.Int("batch_axes"), Gatherer(call));
}

void ScatterElements(const Call& call) {
  CopyToDense(call.Input(0), call.Output().data);
  ForEachPickedElement(call, call.Input(2).shape, Scatterer(call));
}

void ScatterND(const Call& call) {
  CopyToDense(call.Input(0), call.Output().data);
  ForEachPickedSlice(call, call.Input(2).shape, 0, Scatterer(call));
}

/// Calls `visit(offset in the input, offset in the output)` for the start of each line along an axis.
template <class Visit>
void ForEachLine(const Call& call, size_t axis, const Visit& visit) {
  Shape lines = call.Output().shape;
  lines[axis] = 1;
  Walk(lines, {call.Input(0).strides, call.Output().strides})
      .ForEach([&](const Walk::Offsets& first, int64_t /*position*/) { visit(first[0], first[1]); });
}

template <auto kCombine, int kIdentity>
void Cumulative(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const size_t axis = FromFront(IntAt(call.Input(1), 0), x.shape.Rank());
  const bool exclusive = call.attributes.Int("exclusive") != 0;
  const bool reverse = call.attributes.Int("reverse") != 0;
  WithWideType(x.type, [&]<class T>(T) {
    ForEachLine(call, axis, [&](int64_t from, int64_t to) {
      T total = kIdentity;
      for (int64_t step = 0; step < x.shape[axis]; ++step) {
        const int64_t i = reverse ? x.shape[axis] - 1 - step : step;
        const T next = kCombine(total, Load<T>(x, from + i * x.strides[axis]));
        Store(y, to + i * y.strides[axis], exclusive ? total : next);
        total = next;
      }
    });
  });
}

void TopK(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const size_t axis = FromFront(call.attributes.Int("axis"), x.shape.Rank());
  const bool largest = call.attributes.Int("largest") != 0;
  const std::span order(static_cast<int64_t*>(call.scratch), x.shape[axis]);
  WithWideType(x.type, [&]<class T>(T) {
    ForEachLine(call, axis, [&](int64_t from, int64_t to) {
      const auto beats = [&](int64_t i, int64_t j) {
        const T high = Load<T>(x, from + (largest ? i : j) * x.strides[axis]);
        const T low = Load<T>(x, from + (largest ? j : i) * x.strides[axis]);
        return high > low || (std::isnan(high) && !std::isnan(low));
      };
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + y.shape[axis], order.end(),
                        [&](int64_t i, int64_t j) { return i < j ? !beats(j, i) : beats(i, j); });
      for (int64_t place = 0; place < y.shape[axis]; ++place) {
        CopyElement(x, from + order[place] * x.strides[axis], y, to + place * y.strides[axis]);
        Store(call.Output(1), to + place * y.strides[axis], order[place]);
      }
    });
  });
}

/// The scratch function does not see which axis is sorted.
size_t IndicesOfLongestAxis(const WorkingMemDescriptor& tensors) {
  return ByteSize(DataType::kInt64, {std::ranges::max(tensors.Input(0).shape)});
}

/// Fills `chosen` with the boxes that one class of one image keeps.
void Suppress(const Call& call, int64_t image, int64_t category, std::span<int64_t> chosen) {
  const PlannedTensor& boxes = call.Input(0);
  const PlannedTensor& scores = call.Input(1);
  const auto score = [&](int64_t i) { return Load(scores, OffsetOf(scores.strides, {image, category, i})); };
  const auto box = [&](int64_t i) {
    const auto at = [&](int64_t j) {
      return boxes.As<const float>()[OffsetOf(boxes.strides, {image, i, j})];
    };
    return Box::Between(at(0), at(1), at(2), at(3));
  };
  auto* const begin = static_cast<int64_t*>(call.scratch);
  int64_t* end = begin + boxes.shape[1];
  std::iota(begin, end, 0);
  end = std::remove_if(begin, end, [&](int64_t i) {
    return call.HasInput(4) ? !(score(i) > Load(call.Input(4), 0)) : std::isnan(score(i));
  });
  for (int64_t& best : chosen) {
    call.context.CheckInterrupt();
    const auto is_worse = [&](int64_t i, int64_t j) { return score(i) < score(j); };
    best = begin != end ? *std::max_element(begin, end, is_worse) : -1;
    end = std::remove_if(begin, end, [&](int64_t i) {
      return i == best || box(best).Overlaps(box(i), *call.Input(3).As<const float>());
    });
  }
}

void NonMaxSuppression(const Call& call) {
  const PlannedTensor& y = call.Output();
  ForEachIndex({y.shape[0], y.shape[1]}, [&](const Shape& index, int64_t position) {
    Suppress(call, index[0], index[1], std::span(y.As<int64_t>() + position * y.shape[2], y.shape[2]));
  });
}

void Random(const Call& call) {
  const int64_t seed = call.attributes.Int("seed");
  for (int64_t i = 0, count = call.Output().shape.Elements(); i < count; ++i) {
    call.Output().As<float>()[i] = RandomAt(seed, i);
  }
}

/// Gaussian elimination with partial pivoting, which overwrites the matrix.
double Determinant(double* matrix, int64_t size, const RunContext& context) {
  const auto row = [&](int64_t i) { return matrix + i * size; };
  double product = 1;
  for (int64_t k = 0; k < size; ++k) {
    context.CheckInterrupt();
    int64_t pivot = k;
    for (int64_t i = k + 1; i < size; ++i) {
      pivot = std::abs(row(i)[k]) > std::abs(row(pivot)[k]) || std::isnan(row(i)[k]) ? i : pivot;
    }
    if (pivot != k) {
      std::swap_ranges(row(k), row(k + 1), row(pivot));
      product = -product;
    }
    product *= row(k)[k];
    for (int64_t i = k + 1; i < size; ++i) {
      const double factor = row(i)[k] == 0 ? 0 : row(i)[k] / row(k)[k];
      for (int64_t j = k + 1; j < size; ++j) {
        row(i)[j] -= factor * row(k)[j];
      }
    }
  }
  return product;
}

void Det(const Call& call) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor first = SubAxes(x, x.shape.Rank() - 2, x.shape.Rank());
  auto* matrix = static_cast<double*>(call.scratch);
  ForEachIndex(call.Output().shape, [&](const Shape& index, int64_t position) {
    ForEachIndex(first.shape, [&](const Shape& within, int64_t element) {
      matrix[element] = Load(x, OffsetOf(x.strides, index) + OffsetOf(first.strides, within));
    });
    Store(call.Output(), position, Determinant(matrix, x.shape.Back(), call.context));
  });
}

size_t OneMatrix(const WorkingMemDescriptor& tensors) {
  const int64_t size = tensors.Input(0).shape.Back();
  return ByteSize(DataType::kFloat64, {size, size});
}

constexpr KernelDef kKernels[] = {
    {"GatherElements", GatherElements},
    {"GatherND", GatherND},
    {"ScatterElements", ScatterElements},
    {"ScatterND", ScatterND},
    {"CumSum", Cumulative<kAdd, 0>},
    {"CumProd", Cumulative<kMultiply, 1>},
    {"TopK", TopK, IndicesOfLongestAxis},
    {"NonMaxSuppression", NonMaxSuppression, IndicesOfLongestAxis},
    {"Random", Random},
    {"Det", Det, OneMatrix},
};

}  // namespace

std::span<const KernelDef> IndexingKernels() {
  return kKernels;
}

}  // namespace plait::ref
