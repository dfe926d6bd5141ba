/// The kernels for sparse matrices that are given at run time. Like table.hpp, this file may define no
/// function.
#pragma once

#include <cstdint>

namespace plait::cpu {

struct Indices {
  const void* data;
  bool is_wide;  ///< i64, or else i32.
};

/// y = A b, where b and y are dense with rows of `width` elements. Indices and offsets may hold anything: a
/// kernel that returns a bool checks those that it uses, and gives false for a bad one.
struct SparseProduct {
  const void* values;
  Indices inner;
  Indices outer;
  int64_t entries;  ///< For BSR the blocks.
  int64_t rows;
  int64_t columns;
  int64_t block_height;
  int64_t block_width;
  const void* b;
  void* y;
  int64_t width;
};

/// From `begin` to before `end`.
struct IndexRange {
  int64_t begin;
  int64_t end;
};

struct IndexBounds {
  int64_t least;
  int64_t greatest;
};

/// Entries are taken a *window* at a time where they need several passes, and stay in the L1 cache meanwhile.
inline constexpr int64_t kSparseWindow = 512;

/// A *run* is the neighbouring entries of one row. kEvenRuns and kUnevenRuns are only hints.
enum class EntryOrder : uint8_t {
  kAny,
  kByColumn,    ///< Only the rows have indices that follow the list.
  kEvenRuns,    ///< Short ones, most of which are as long as the one before.
  kUnevenRuns,  ///< Other short ones.
  kLongRuns,    ///< For a window at most, and a vector. Each run is summed first.
};

/// Adds values[i] times row columns[i] of b to row rows[i] of y, in order. The indices are known to be in
/// range for a matrix b and for long runs. Otherwise they are checked.
struct ScatteredEntries {
  const void* values;
  Indices rows;
  Indices columns;
  int64_t count;
  int64_t following;  ///< How many more indices can be read, to prefetch by. They may be anything.
  int64_t spread;     ///< A hint: how far apart the indices that do not ascend lie.
  EntryOrder order;
  const void* b;
  void* y;
  int64_t width;
  int64_t rows_of_b;
  int64_t rows_of_y;
};

/// y[i] = values[i] * (row rows[i] of a, dot row columns[i] of b), for indices that are in range.
struct SampledProduct {
  const void* values;
  const int64_t* rows;
  const int64_t* columns;
  int64_t count;
  const void* a;
  const void* b;
  int64_t depth;
  void* y;
};

/// How many elements a kernel may write, or read, past the end of a buffer that is said to have *slack*.
inline constexpr int64_t kSparseSlack = 16;

/// A 2:4 matrix is read in *words* of this many entries, whose places fill 32 bits.
inline constexpr int64_t kWordEntries = 16;
/// For a narrow b, each column is spread over this many *planes*. Element e of plane p is what entry e of a
/// row meets if it has the p-th of the places that it may have. Each plane is padded to whole words.
inline constexpr int64_t kPlanes = 3;
/// For a wide b, a task keeps a block of it and the sums of up to kPanelTaskRows rows in scratch.
inline constexpr int64_t kPanelTaskRows = 256;
inline constexpr int64_t kPanelBlockBytes = 16 << 10;

/// For one type of values.
struct TypedSparseKernels {
  /// Writes the rows of y for some rows of CSR.
  bool (*multiply_rows)(const SparseProduct& product, IndexRange rows);
  /// The same for rows of blocks of BSR.
  bool (*multiply_blocks)(const SparseProduct& product, IndexRange rows);
  /// Writes all of y for CSC, whose offsets are valid, and unifies its NaNs. With a matrix it prefetches
  /// nothing.
  bool (*multiply_columns)(const SparseProduct& product);
  bool (*scatter)(const ScatteredEntries& list);
  /// Makes all NaNs among these the same one.
  void (*unify_nans)(void* numbers, int64_t count);
  void (*sample)(const SampledProduct& product);

  // For 2:4. Broken places give wrong sums, but are safe.
  void (*multiply_planes)(const SparseProduct& product, IndexRange rows, const void* planes);
  /// Writes up to `panel_width` columns of y, from `column` on.
  void (*multiply_panel)(const SparseProduct& product, IndexRange rows, int64_t column, void* scratch);
  int64_t panel_width;
};

/// From here on a vector starts to outgrow the L3 cache, and even the shortest loops gain by prefetching from
/// it.
inline constexpr int64_t kUncachedVectorBytes = 6 << 20;

/// Fewer shifted lines are not worth a method of their own.
inline constexpr int64_t kLeastShifted = 8;
/// So many lines of a stencil stay in the L1 cache from their check to their product.
inline constexpr int64_t kMostShifted = 128;
/// After too few, a *pause* of lines is taken as it is. It starts as long as the edge of a grid, and doubles
/// while none are found.
inline constexpr int64_t kShortestPause = 2;
inline constexpr int64_t kLongestPause = 128;

struct SparseKernels {
  /// For one index or more.
  IndexBounds (*bounds)(Indices indices, IndexRange positions);
  /// Counts the positions whose index is above the next one, or with `or_equal` not below it.
  int64_t (*count_falls)(Indices indices, IndexRange positions, bool or_equal);
  /// Counts the first of these lines, whose offset is valid, and those after it that are *shifted*: each has
  /// the indices of the one before, plus one. The offsets between those are valid.
  int64_t (*count_shifted)(Indices offsets, Indices inner, int64_t entries, IndexRange lines);
  /// Writes the line of each position, in the type of the offsets, which must be valid. `line` is at most the
  /// first of them, and `lines` has slack. Returns the last.
  int64_t (*expand)(Indices offsets, int64_t line, IndexRange positions, void* lines);
  /// `keys` has slack.
  void (*sort)(uint32_t* keys, int64_t count);
  TypedSparseKernels f32;
  TypedSparseKernels f64;
};

}  // namespace plait::cpu
