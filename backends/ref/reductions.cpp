#include <cmath>
#include <limits>

#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"

namespace plait::ref {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `of_nothing` is the result over no elements. An integer type saturates it, and takes NaN as 0.
template <class Combine>
void Reduce(const Call& call, const Combine& combine, double of_nothing, bool mean = false) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  Shape reduced = Shape::Filled(x.shape.Rank(), 1);
  for (const int64_t axis : AxesOf(call, 1, x.shape.Rank())) {
    reduced[axis] = x.shape[axis];
  }
  const int64_t count = reduced.Elements();
  const Walk each_term(reduced, {x.strides});
  WithWideType(x.type, [&]<class T>(T) {
    Walk(y.shape, {x.strides}).ForEach([&](const Walk::Offsets& first, int64_t position) {
      T result = 0;
      each_term.ForEach([&](const Walk::Offsets& at, int64_t term) {
        const T value = Load<T>(x, first[0] + at[0]);
        result = term == 0 ? value : combine(result, value);
      });
      if (count == 0) {
        Store(y, position, of_nothing);
      } else {
        Store(y, position, mean ? result / static_cast<T>(count) : result);
      }
    });
  });
}

/// The elements of the input along one axis, and their places in the output.
struct Line {
  const PlannedTensor& x;
  const PlannedTensor& y;
  size_t axis;
  Walk::Offsets first;

  int64_t Length() const { return x.shape[axis]; }
  double operator[](int64_t i) const { return Load(x, first[0] + i * x.strides[axis]); }
  void Set(int64_t i, double value) const { Store(y, first[1] + i * y.strides[axis], value); }

  template <class Term>
  double Sum(const Term& term) const {
    double sum = 0;
    for (int64_t i = 0; i < Length(); ++i) {
      sum += term((*this)[i]);
    }
    return sum;
  }
};

template <class Visit>
void ForEachLine(const Call& call, int64_t signed_axis, const Visit& visit) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const size_t axis = FromFront(signed_axis, x.shape.Rank());
  Shape lines = x.shape;
  lines[axis] = 1;
  Walk(lines, {x.strides, y.strides}).ForEach([&](const Walk::Offsets& first, int64_t /*position*/) {
    visit(Line{x, y, axis, first});
  });
}

void Softmax(const Call& call) {
  ForEachLine(call, call.attributes.Int("axis"), [](const Line& line) {
    double largest = -kInfinity;
    for (int64_t i = 0; i < line.Length(); ++i) {
      largest = kMaximum(largest, line[i]);
    }
    const double sum = line.Sum([&](double x) { return std::exp(x - largest); });
    for (int64_t i = 0; i < line.Length(); ++i) {
      line.Set(i, std::exp(line[i] - largest) / sum);
    }
  });
}

void LayerNorm(const Call& call) {
  const double epsilon = call.attributes.Float("epsilon");
  const auto parameter = [&](size_t input, int64_t channel, double otherwise) {
    return call.HasInput(input) ? Load(call.Input(input), channel * call.Input(input).strides[0]) : otherwise;
  };
  ForEachLine(call, -1, [&](const Line& line) {
    const auto length = static_cast<double>(line.Length());
    const double mean = line.Sum([](double x) { return x; }) / length;
    const double variance = line.Sum([&](double x) { return (x - mean) * (x - mean); }) / length;
    const double deviation = std::sqrt(variance + epsilon);
    for (int64_t i = 0; i < line.Length(); ++i) {
      line.Set(i, (line[i] - mean) / deviation * parameter(1, i, 1) + parameter(2, i, 0));
    }
  });
}

constexpr KernelDef kKernels[] = {
    {"ReduceSum", [](const Call& call) { Reduce(call, kAdd, 0); }},
    {"ReduceMean", [](const Call& call) { Reduce(call, kAdd, 0, /*mean=*/true); }},
    {"ReduceProd", [](const Call& call) { Reduce(call, kMultiply, 1); }},
    {"ReduceMax", [](const Call& call) { Reduce(call, kMaximum, -kInfinity); }},
    {"ReduceMin", [](const Call& call) { Reduce(call, kMinimum, kInfinity); }},
    {"Softmax", Softmax},
    {"LayerNorm", LayerNorm},
};

}  // namespace

std::span<const KernelDef> ReductionKernels() {
  return kKernels;
}

}  // namespace plait::ref
