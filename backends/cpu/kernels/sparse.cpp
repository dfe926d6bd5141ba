/// The kernels on indices, SDDMM, and the table of all sparse kernels.
#include "backends/cpu/kernels/entries.hpp"
#include "backends/cpu/kernels/sparse_diagonals.hpp"
#include "backends/cpu/kernels/sparse_entries.hpp"

namespace plait::cpu::PLAIT_ISA_NAMESPACE {
namespace {

template <class Body>
PLAIT_INLINE auto WithIndices(Indices indices, const Body& body) {
  return indices.is_wide ? body(static_cast<const int64_t*>(indices.data))
                         : body(static_cast<const int32_t*>(indices.data));
}

IndexBounds Bounds(Indices indices, IndexRange positions) {
  return WithIndices(indices, [&](const auto* data) {
    return BoundsOf(data + positions.begin, positions.end - positions.begin);
  });
}

int64_t CountFalls(Indices indices, IndexRange positions, bool or_equal) {
  return WithIndices(indices, [&](const auto* data) {
    return CountFallsOf(data + positions.begin, positions.end - positions.begin, or_equal);
  });
}

int64_t CountShiftedOf(Indices offsets, Indices inner, int64_t entries, IndexRange lines) {
  return WithIndices(offsets, [&]<class Index>(const Index* data) {
    return CountShiftedLines(data, static_cast<const Index*>(inner.data), entries, lines);
  });
}

/// Each line writes whole steps, and the next overwrites what was too much. So short lines take no branch.
int64_t Expand(Indices offsets, int64_t line, IndexRange positions, void* lines) {
  return WithIndices(offsets, [=]<class Index>(const Index* data) {
    constexpr int kLanes = kLightLanesOf<Index>;
    using V = Lanes<Index, kLanes>;
    for (int64_t current = line, position = positions.begin;; ++current) {
      const int64_t end = Least(data[current + 1], positions.end);
      int64_t step = position;
      do {
        PLAIT_UNROLL
        for (int lane = 0; lane < kSparseSlack; lane += kLanes) {
          Write(static_cast<Index*>(lines) + (step - positions.begin) + lane,
                static_cast<Index>(current) - V{});
        }
        step += kSparseSlack;
      } while (step < end);
      if (end == positions.end) {
        return current;
      }
      position = Greatest(position, end);
    }
  });
}

/// Lane i of the result is lane i ^ kFlipped.
template <int kFlipped>
PLAIT_INLINE BitVector Swap(BitVector keys) {
  return BitsOf(SwapLanes<kFlipped>(FromBits(keys)));
}

/// Orders each lane and the lane whose number differs by `kFlipped`.
template <int kFlipped>
PLAIT_INLINE BitVector OrderLanes(BitVector keys) {
  IntVector is_lower{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kWidth; ++lane) {
    is_lower[lane] = lane < (lane ^ kFlipped) ? -1 : 0;
  }
  const BitVector other = Swap<kFlipped>(keys);
  const BitVector least = keys < other ? keys : other;
  const BitVector greatest = keys < other ? other : keys;
  return is_lower ? least : greatest;
}

/// Sorts each kRun lanes, which rise and then fall, or the other way round.
template <int kRun>
PLAIT_INLINE BitVector MergeLanes(BitVector keys) {
  if constexpr (kRun > 1) {
    return MergeLanes<kRun / 2>(OrderLanes<kRun / 2>(keys));
  }
  return keys;
}

template <int kRun>
PLAIT_INLINE BitVector SortLanes(BitVector keys) {
  if constexpr (kRun > 1) {
    return MergeLanes<kRun / 2>(OrderLanes<kRun - 1>(SortLanes<kRun / 2>(keys)));
  }
  return keys;
}

/// A bitonic network, which has no branch to mispredict. Each comparison leaves the greater key further on,
/// so those with the vectors that would make up a power of two can be left out.
PLAIT_KERNEL void Sort(uint32_t* keys, int64_t count) {
  const auto order = [](uint32_t* lower, uint32_t* upper, BitVector other) {
    const auto own = Read<BitVector>(lower);
    Write(lower, own < other ? own : other);
    Write(upper, own < other ? other : own);
  };
  for (int64_t first = 0; first < count; first += kWidth) {
    const BitVector padded =
        FirstLanes(Least(count - first, kWidth)) ? Read<BitVector>(keys + first) : ~BitVector{};
    Write(keys + first, SortLanes<kWidth>(padded));
  }
  for (int64_t half = kWidth; half < count; half *= 2) {
    for (int64_t upper = half; upper < count; upper = (upper + kWidth) | half) {
      order(keys + (upper ^ (2 * half - kWidth)), keys + upper,
            Swap<kWidth - 1>(Read<BitVector>(keys + upper)));
    }
    for (int64_t distance = half / 2; distance >= kWidth; distance /= 2) {
      for (int64_t upper = distance; upper < count; upper = (upper + kWidth) | distance) {
        order(keys + upper - distance, keys + upper, Read<BitVector>(keys + upper));
      }
    }
    for (int64_t first = 0; first < count; first += kWidth) {
      Write(keys + first, MergeLanes<kWidth>(Read<BitVector>(keys + first)));
    }
  }
}

/// For a depth of at least kLanes. The last vector overlaps the one before it, whose lanes it leaves out.
template <class T, int kLanes>
PLAIT_KERNEL void SampleIn(const SampledProduct product) {
  using V = Lanes<T, kLanes>;
  constexpr int64_t kAhead = 8;
  constexpr int kPrefetchedBytes = kLanes == kLanesOf<T> ? 2 * kCacheLine : 1;
  const auto* a = static_cast<const T*>(product.a);
  const auto* b = static_cast<const T*>(product.b);
  const int64_t depth = product.depth;
  const int64_t last = depth - kLanes;
  T lanes[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes[lane] = static_cast<T>(lane);
  }
  const auto is_new = Read<V>(lanes) >= static_cast<T>((kLanes - depth % kLanes) % kLanes);
  for (int64_t entry = 0; entry < product.count; ++entry) {
    const int64_t ahead = Least(entry + kAhead, product.count - 1);
    Prefetch<kPrefetchedBytes>(a, product.rows[ahead], depth);
    Prefetch<kPrefetchedBytes>(b, product.columns[ahead], depth);
    const T* left = a + product.rows[entry] * depth;
    const T* right = b + product.columns[entry] * depth;
    V sum = is_new ? Read<V>(left + last) * Read<V>(right + last) : V{};
    for (int64_t k = 0; k < last; k += kLanes) {
      sum = PlusProduct<T>(sum, Read<V>(left + k), Read<V>(right + k));
    }
    static_cast<T*>(product.y)[entry] = static_cast<const T*>(product.values)[entry] * SumOfLanes<T>(sum);
  }
}

template <class T, int kLanes = kLanesOf<T>>
void Sample(const SampledProduct& product) {
  if (product.depth >= kLanes) {
    SampleIn<T, kLanes>(product);
  } else if constexpr (kLanes > 1) {
    Sample<T, kLanes / 2>(product);
  } else {
    for (int64_t entry = 0; entry < product.count; ++entry) {
      static_cast<T*>(product.y)[entry] = static_cast<const T*>(product.values)[entry] * 0;
    }
  }
}

template <class T>
constexpr TypedSparseKernels kTyped{
    .multiply_rows = MultiplyRows<T>,
    .multiply_blocks = MultiplyBlocks<T>,
    .multiply_columns = MultiplyColumns<T>,
    .scatter = Scatter<T>,
    .unify_nans = UnifyNans<T>,
    .sample = Sample<T>,
    .multiply_planes = MultiplyPlanes<T>,
    .multiply_panel = MultiplyPanel<T>,
    .panel_width = int64_t{kWideTile} * kLanesOf<T>,
};

}  // namespace

extern constexpr SparseKernels kSparseKernels{
    .bounds = Bounds,
    .count_falls = CountFalls,
    .count_shifted = CountShiftedOf,
    .expand = Expand,
    .sort = Sort,
    .f32 = kTyped<float>,
    .f64 = kTyped<double>,
};

}  // namespace plait::cpu::PLAIT_ISA_NAMESPACE
