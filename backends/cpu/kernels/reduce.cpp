/// Reductions, and the normalisations that are built on them.
#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/math.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

/// Combines `term(i)` for each i below `count`. Four chains hide the latency of an addition, and starting
/// them afresh for each block keeps a long sum accurate.
template <class Combine, class Term>
PLAIT_INLINE Vector Fold(int64_t count, const Term& term) {
  constexpr int kChains = 4;
  constexpr int64_t kBlock = 1024;
  const Vector identity = Splat(Combine::kIdentity);
  Vector total = identity;
  int64_t i = 0;
  while (i + kChains <= count) {
    Vector chains[kChains] = {identity, identity, identity, identity};
    for (const int64_t end = Least(count, i + kBlock); i + kChains <= end; i += kChains) {
      PLAIT_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        chains[chain] = Combine::Apply(chains[chain], term(i + chain));
      }
    }
    total = Combine::Apply(
        total, Combine::Apply(Combine::Apply(chains[0], chains[1]), Combine::Apply(chains[2], chains[3])));
  }
  for (; i < count; ++i) {
    total = Combine::Apply(total, term(i));
  }
  return total;
}

/// Combines `term(index, lanes)` over a row of `length` elements.
template <class Combine, class Term>
PLAIT_INLINE float FoldRow(int64_t length, const Term& term) {
  const int64_t vectors = length / kWidth;
  Vector total = Fold<Combine>(vectors, [&](int64_t vector) { return term(vector * kWidth, AllLanes{}); });
  if (const SomeLanes rest{length - vectors * kWidth}; rest.count > 0) {
    total = Combine::Apply(total, rest.Select(term(vectors * kWidth, rest), Splat(Combine::kIdentity)));
  }
  return FoldLanes<Combine>(total);
}

/// Finds the peak of a softmax. It may miss a NaN, which reaches the sum anyway.
struct Peak {
  static constexpr float kIdentity = -kInfinity;
  static PLAIT_INLINE Vector Apply(Vector a, Vector b) { return AtLeast(a, b); }
};

template <class Combine>
PLAIT_KERNEL void ReduceWith(Reduction reduction) {
  const Matrix x = reduction.x;
  const auto finish = [&](int64_t result, auto lanes, Vector total) {
    float* y = reduction.y + result;
    lanes.Write(y, (reduction.accumulate ? Combine::Apply(lanes.Read(y), total) : total) / reduction.divisor);
  };
  if (x.row_stride == 1) {
    ForEachVector(reduction.results, [&](int64_t result, auto lanes) {
      finish(result, lanes, Fold<Combine>(reduction.length, [&](int64_t i) {
               return lanes.Read(x.data + result + i * x.column_stride);
             }));
    });
    return;
  }
  for (int64_t result = 0; result < reduction.results; ++result) {
    const float* row = x.data + result * x.row_stride;
    const float total =
        FoldRow<Combine>(reduction.length, [&](int64_t i, auto lanes) { return lanes.Read(row + i); });
    finish(result, SomeLanes{1}, Splat(total));
  }
}

/// One row in each lane, for rows so short that they would leave most of a vector idle.
struct RowLanes {
  int64_t count;
  int64_t stride;

  PLAIT_INLINE Vector Read(const float* from) const { return LoadStrided(from, stride, count); }
  PLAIT_INLINE void Write(float* to, Vector x) const {
    for (int64_t lane = 0; lane < count; ++lane) {
      to[lane * stride] = x[lane];
    }
  }
};

/// A separate softmax in each lane.
template <class Lanes>
PLAIT_INLINE void SoftmaxOfLanes(const float* x, float* y, int64_t length, int64_t stride, Lanes lanes) {
  const Vector peak = Fold<Peak>(length, [&](int64_t i) { return lanes.Read(x + i * stride); });
  const Vector scale = 1 / Fold<Sum>(length, [&](int64_t i) {
                         const Vector e = ExpOfNegative(lanes.Read(x + i * stride) - peak);
                         lanes.Write(y + i * stride, e);
                         return e;
                       });
  for (int64_t i = 0; i < length; ++i) {
    lanes.Write(y + i * stride, lanes.Read(y + i * stride) * scale);
  }
}

PLAIT_INLINE void SoftmaxOfRow(const float* x, float* y, int64_t length) {
  const float peak = FoldRow<Peak>(length, [&](int64_t i, auto lanes) { return lanes.Read(x + i); });
  const float scale = 1 / FoldRow<Sum>(length, [&](int64_t i, auto lanes) {
                        const Vector e = ExpOfNegative(lanes.Read(x + i) - peak);
                        lanes.Write(y + i, e);
                        return e;
                      });
  ForEachVector(length, [&](int64_t i, auto lanes) { lanes.Write(y + i, lanes.Read(y + i) * scale); });
}

/// Two quick passes beat one that keeps track of positions.
PLAIT_INLINE int64_t ArgMaxOfRow(const float* x, int64_t length) {
  constexpr int64_t kPiece = 256;
  int64_t best = 0;
  float peak = -kInfinity;
  for (int64_t first = 0; first < length && !__builtin_isnan(peak); first += kPiece) {
    const float next = FoldRow<Maximum>(Least(kPiece, length - first),
                                        [&](int64_t i, auto lanes) { return lanes.Read(x + first + i); });
    if (!(next <= peak)) {
      peak = next;
      best = first;
    }
  }
  while (x[best] != peak && !__builtin_isnan(x[best])) {
    ++best;
  }
  return best;
}

/// A separate search in each lane.
template <class Lanes>
PLAIT_INLINE void ArgMaxOfLanes(const float* x, int64_t length, int64_t stride, Lanes lanes,
                                int64_t* positions) {
  Vector peak = lanes.Read(x);
  IntVector best{};
  for (int32_t i = 1; i < length; ++i) {
    const Vector next = lanes.Read(x + i * stride);
    const IntVector is_better = ~(next <= peak) & (peak <= kInfinity);
    peak = is_better ? next : peak;
    best = is_better ? IntVector{} + i : best;
  }
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    positions[lane] = best[lane];
  }
}

}  // namespace

PLAIT_KERNEL void ArgMax(const Matrix& x, int64_t rows, int64_t columns, int64_t* positions) {
  constexpr int64_t kShortRow = 48;
  if (x.column_stride == 1 && columns > kShortRow) {
    for (int64_t row = 0; row < rows; ++row) {
      positions[row] = ArgMaxOfRow(x.data + row * x.row_stride, columns);
    }
    return;
  }
  ForEachVector(rows, [&](int64_t row, auto lanes) {
    const float* first = x.data + row * x.row_stride;
    if (x.row_stride == 1) {
      ArgMaxOfLanes(first, columns, x.column_stride, lanes, positions + row);
    } else {
      ArgMaxOfLanes(first, columns, x.column_stride, RowLanes{lanes.count, x.row_stride}, positions + row);
    }
  });
}

void Reduce(const Reduction& reduction) {
  switch (reduction.op) {
    case ReduceOp::kSum:
      return ReduceWith<Sum>(reduction);
    case ReduceOp::kProduct:
      return ReduceWith<Product>(reduction);
    case ReduceOp::kMax:
      return ReduceWith<Maximum>(reduction);
    case ReduceOp::kMin:
      return ReduceWith<Minimum>(reduction);
  }
}

PLAIT_KERNEL void SoftmaxRows(const float* x, const Destination& y) {
  constexpr int64_t kShortRow = 4;
  const int64_t stride = y.row_stride;
  if (y.columns <= kShortRow) {
    for (int64_t row = 0; row < y.rows; row += kWidth) {
      SoftmaxOfLanes(x + row * stride, y.data + row * stride, y.columns, 1,
                     RowLanes{Least(kWidth, y.rows - row), stride});
    }
    return;
  }
  for (int64_t row = 0; row < y.rows; ++row) {
    SoftmaxOfRow(x + row * stride, y.data + row * stride, y.columns);
  }
}

PLAIT_KERNEL void SoftmaxColumns(const float* x, const Destination& y) {
  ForEachVector(y.columns, [&](int64_t column, auto lanes) {
    SoftmaxOfLanes(x + column, y.data + column, y.rows, y.row_stride, lanes);
  });
}

PLAIT_KERNEL void LayerNorm(const float* x, const float* scale, const float* bias, float epsilon,
                            const Destination& y) {
  const int64_t length = y.columns;
  const auto count = static_cast<float>(length);
  for (int64_t row = 0; row < y.rows; ++row) {
    const float* in = x + row * y.row_stride;
    float* out = y.data + row * y.row_stride;
    // Two passes, since the mean of the squares would lose a small variance beside a large mean.
    const float mean =
        FoldRow<Sum>(length, [&](int64_t i, auto lanes) { return lanes.Read(in + i); }) / count;
    const float squares = FoldRow<Sum>(length, [&](int64_t i, auto lanes) {
      const Vector deviation = lanes.Read(in + i) - mean;
      return deviation * deviation;
    });
    const float factor = 1 / __builtin_sqrtf(squares / count + epsilon);
    ForEachVector(length, [&](int64_t i, auto lanes) {
      const Vector normal = (lanes.Read(in + i) - mean) * factor;
      lanes.Write(out + i, MulAdd(normal, scale != nullptr ? lanes.Read(scale + i) : Splat(1),
                                  bias != nullptr ? lanes.Read(bias + i) : Vector{}));
    });
  }
}

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE
