/// The entries of a sparse matrix in any format, as the kernels for them see it.
///
/// An entry's *position* is that of its value. Its *rank* is its place in the order that a workload needs.
#pragma once

#include "backends/cuda/kernels/common.hpp"

namespace plait::cuda::kernel {

/// Of 4 or 8 bytes each.
struct Indices {
  void* data;
  Index bytes;
};

inline constexpr Index kNowhere = 0x7fffffffffffffff;

/// What kernels learn of a matrix. The host never reads it: it queues every step, and those that are not
/// needed return at once.
struct Findings {
  Index bad_offset;  ///< The first, or kNowhere. One past the last if that falls short.
  Index bad_entry;   ///< The position of the first, or kNowhere.
  Index needs_sort;
  Index may_repeat;
  /// A library's result will not do, since the other factor is not finite. It would be multiplied by the sum
  /// of duplicates, or by a zero that is not stored. Or such a sum is not finite itself.
  Index needs_care;
};

/// The sums before each of `count` numbers, in levels. Each level holds sums within runs of kSumRun, and the
/// next has one number for each run.
struct PrefixSums {
  Indices levels;
  Index count;
};
inline constexpr Index kSumRun = 32;

struct Entries {
  Findings* findings;
  Index count;
  // By position: the row and the column, or the reverse for a sort by column.
  Indices major;
  Indices minor;
  // The position at each rank, as listed and after a sort.
  Indices listed;
  Indices sorted;
  PrefixSums distinct;  ///< Of 1 at each rank that is no duplicate, and one more 0.
};

}  // namespace plait::cuda::kernel
