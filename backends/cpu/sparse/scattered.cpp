/// SpMV and SpMM for the formats whose rows are not together.
#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>
#include <numeric>
#include <optional>
#include <span>

#include "backends/cpu/sparse/products.hpp"
#include "core/fail.hpp"

namespace plait::cpu {
namespace {

/// COO and CSC: entries, or runs of them, are added to the result in their order. Each thread owns some rows,
/// and passes over the entries of the others, so no sum depends on their number.
class ScatteredProduct final : public SparseWorkload {
 public:
  ScatteredProduct(const Offer& offer, SparseFormat format)
      : SparseWorkload(offer, "sparse.scatter", format) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const SparseParts a = MatrixOf(tensors);
    if (a.format == SparseFormat::kCsc && a.inner.type == DataType::kInt32 && a.columns > INT32_MAX) {
      Fail(ErrorCode::kInvalidArgument, "indices of 32 bits cannot count {} columns", a.columns);
    }
    const int64_t cost = a.inner.shape[0] * DivideUp(WidthOf(tensors), kProductsPerCost);
    ExecutionData data{.kernel = Kernel()};
    data.SetState(
        std::min({static_cast<int64_t>(workers), cost / kTaskCost, kMostTasks, a.inner.shape[0] / kChunks}));
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const SparseParts a = MatrixOf(tensors);
    const SparseProduct product = ProductOf(a, tensors);
    const int64_t tasks = data.State<int64_t>();
    if ((a.format == SparseFormat::kCsc && !AreOffsets(a.outer, product.entries, context)) ||
        !(tasks > 1 ? AddInTasks(a, product, tasks, context) : AddAll(a, product))) {
      FailEntries(a);
    }
  }

 private:
  /// The entries are cut into at most this many chunks, and a task skips those that have none of its rows.
  static constexpr int64_t kChunks = 256;
  static constexpr int64_t kMostTasks = 64;
  static constexpr int64_t kLongRun = 10;

  /// Room for entries of any type.
  struct alignas(kMemoryAlignment) Window {
    using Bytes = std::array<std::byte, (kSparseWindow + kSparseSlack) * sizeof(int64_t)>;
    Bytes values;
    Bytes rows;
    Bytes columns;
  };

  static void Clear(const SparseParts& a, const SparseProduct& product, IndexRange rows) {
    const int64_t row_bytes = product.width * ElementBytes(a.values.type);
    std::memset(static_cast<std::byte*>(product.y) + rows.begin * row_bytes, 0,
                (rows.end - rows.begin) * row_bytes);
  }

  /// How far apart the inner indices lie, in a window from the middle of these. Bad ones lie far apart.
  int64_t SpreadOf(const SparseProduct& product, IndexRange positions) const {
    const int64_t middle = std::midpoint(positions.begin, positions.end);
    if (middle == positions.end) {
      return 0;
    }
    const IndexBounds met =
        Sparse().bounds(product.inner, {middle, std::min(middle + kSparseWindow, positions.end)});
    return met.least >= 0 ? met.greatest - met.least : INT64_MAX;
  }

  /// By samples of CSC: whether neighbouring entries reach so few rows of the result that these
  /// stay in a cache, or reach them in order.
  bool IsBand(const SparseProduct& product) const {
    constexpr int64_t kSamples = 7;
    constexpr int64_t kCachedElements = 1 << 12;
    if (product.entries < 2 * kSparseWindow) {
      return false;
    }
    // At the golden ratio, since even steps could all land on the edges of a grid.
    for (int64_t sample = 0, column = product.columns - kLeastShifted; sample < kSamples && column > 0;
         ++sample) {
      column = static_cast<int64_t>(static_cast<double>(column) / std::numbers::phi);
      if (Sparse().count_shifted(product.outer, product.inner, product.entries,
                                 {column, column + kLeastShifted}) == kLeastShifted) {
        return true;
      }
    }
    return SpreadOf(product, {0, product.entries}) < kCachedElements / std::max<int64_t>(product.width, 1);
  }

  /// On one thread.
  bool GoesByColumn(const SparseParts& a, const SparseProduct& product) const {
    return a.format == SparseFormat::kCsc && (product.width == 1 || IsBand(product));
  }

  /// For where one thread and several use different instructions. Of two NaNs that meet, the order of the
  /// operands picks one.
  void UnifyNans(const SparseParts& a, const SparseProduct& product, IndexRange rows) const {
    const int64_t row_bytes = product.width * ElementBytes(a.values.type);
    Typed().unify_nans(static_cast<std::byte*>(product.y) + rows.begin * row_bytes,
                       (rows.end - rows.begin) * product.width);
  }

  bool AddAll(const SparseParts& a, const SparseProduct& product) const {
    if (GoesByColumn(a, product)) {
      return Typed().multiply_columns(product);
    }
    Clear(a, product, {0, a.rows});
    const bool is_valid = Add(a, product, OrderOf(a), {0, product.entries}, {0, a.rows});
    if (product.width == 1) {
      UnifyNans(a, product, {0, a.rows});
    }
    return is_valid;
  }

  /// The runs among some entries from the middle of COO.
  struct RunSample {
    explicit RunSample(const SparseParts& a) {
      constexpr int64_t kMostEntries = 256;
      const int64_t middle = a.outer.shape[0] / 2;
      entries = std::min(middle / 8, kMostEntries);
      for (int64_t at = middle, start = at, last_length = 0; at < middle + entries; ++at) {
        if (IndexAt(a.outer, at) != IndexAt(a.outer, at - 1)) {
          ++runs;
          uneven += at - start != last_length ? 1 : 0;
          shifted += static_cast<uint64_t>(IndexAt(a.inner, at)) - IndexAt(a.inner, start) == 1 ? 1 : 0;
          last_length = at - start;
          start = at;
        }
      }
    }

    int64_t entries = 0;
    int64_t runs = 0;
    int64_t uneven = 0;   ///< Runs that are not as long as the one before.
    int64_t shifted = 0;  ///< Those that begin a column further on.
  };

  static EntryOrder OrderOf(const SparseParts& a) {
    if (a.format == SparseFormat::kCsc) {
      return EntryOrder::kByColumn;
    }
    const RunSample sample(a);
    const bool are_mostly_single = sample.entries - sample.runs < sample.runs / 2;
    if (are_mostly_single || sample.runs * kLongRun <= sample.entries) {
      return EntryOrder::kAny;
    }
    // The kernel for even runs does not prefetch.
    const bool is_near = sample.shifted > sample.runs / 2 ||
                         a.columns < kUncachedVectorBytes / static_cast<int64_t>(ElementBytes(a.values.type));
    return sample.uneven <= sample.runs / 4 && is_near ? EntryOrder::kEvenRuns : EntryOrder::kUnevenRuns;
  }

  /// The first and last row of a list of COO, if its rows never fall, and are few.
  std::optional<IndexBounds> RowsOfLongRuns(const SparseParts& a, int64_t first,
                                            const ScatteredEntries& list) const {
    if (list.width > 1 || list.order == EntryOrder::kByColumn || list.order == EntryOrder::kEvenRuns) {
      return std::nullopt;
    }
    const IndexBounds ends{IndexAt(a.outer, first), IndexAt(a.outer, first + list.count - 1)};
    const bool has_runs =
        static_cast<uint64_t>(ends.greatest) - ends.least < static_cast<uint64_t>(list.count / kLongRun) &&
        Sparse().count_falls(list.rows, {0, list.count - 1}, /*or_equal=*/false) == 0;
    return has_runs ? std::optional(ends) : std::nullopt;
  }

  /// A window at a time, which stays in the cache from its check to its last tile. CSC becomes COO on the
  /// way.
  bool Add(const SparseParts& a, const SparseProduct& product, EntryOrder order, IndexRange positions,
           IndexRange rows) const {
    Window window;
    const bool by_column = a.format == SparseFormat::kCsc;
    int64_t column = by_column ? FindLine(a.outer, positions.begin + 1) - 1 : 0;
    const int64_t spread = SpreadOf(product, positions);
    const bool has_all_rows = rows.end - rows.begin == a.rows;
    const bool needs_no_window = has_all_rows && product.width == 1 && order == EntryOrder::kEvenRuns;
    const int64_t length = needs_no_window ? positions.end - positions.begin : kSparseWindow;
    for (int64_t first = positions.begin; first < positions.end; first += length) {
      const auto from_first = [&](const PlannedTensor& part) {
        return part.As<const std::byte>() + first * ElementBytes(part.type);
      };
      const int64_t count = std::min(length, positions.end - first);
      ScatteredEntries list{.values = from_first(a.values),
                            .rows = {from_first(by_column ? a.inner : a.outer), product.inner.is_wide},
                            .columns = {from_first(a.inner), product.inner.is_wide},
                            .count = count,
                            .following = product.entries - first - count,
                            .spread = spread,
                            .order = order,
                            .b = product.b,
                            .y = product.y,
                            .width = product.width,
                            .rows_of_b = a.columns,
                            .rows_of_y = a.rows};
      // Where the rows need not be known, the kernel checks the indices as it goes.
      std::optional<IndexBounds> met = RowsOfLongRuns(a, first, list);
      if (met) {
        list.order = EntryOrder::kLongRuns;
      } else if (product.width > 1 || !has_all_rows) {
        met = Sparse().bounds(list.rows, {0, count});
      }
      if (met && (!AreWithin(*met, {0, a.rows}) ||
                  (!by_column && !AreWithin(Sparse().bounds(list.columns, {0, count}), {0, a.columns})))) {
        return false;
      }
      if (by_column) {
        column = Sparse().expand(product.outer, column, {first, first + count}, window.columns.data());
        list.columns.data = window.columns.data();
      }
      if (met && !AreWithin(*met, rows)) {
        const bool is_single = a.values.type == DataType::kFloat32;
        const auto keep = list.rows.is_wide ? (is_single ? Keep<float, int64_t> : Keep<double, int64_t>)
                                            : (is_single ? Keep<float, int32_t> : Keep<double, int32_t>);
        keep(rows, list, window);
      }
      if (!Typed().scatter(list)) {
        return false;
      }
    }
    return true;
  }

  /// Moves the entries of these rows into the window, without a branch, and drops the others.
  template <class T, class Index>
  static void Keep(IndexRange rows, ScatteredEntries& list, Window& window) {
    const ScatteredEntries from = list;
    int64_t kept = 0;
    for (int64_t entry = 0; entry < from.count; ++entry) {
      const Index row = static_cast<const Index*>(from.rows.data)[entry];
      reinterpret_cast<T*>(window.values.data())[kept] = static_cast<const T*>(from.values)[entry];
      reinterpret_cast<Index*>(window.rows.data())[kept] = row;
      reinterpret_cast<Index*>(window.columns.data())[kept] =
          static_cast<const Index*>(from.columns.data)[entry];
      kept += static_cast<uint64_t>(row - rows.begin) < static_cast<uint64_t>(rows.end - rows.begin) ? 1 : 0;
    }
    list.values = window.values.data();
    list.rows.data = window.rows.data();
    list.columns.data = window.columns.data();
    list.following = kSparseSlack;
    list.count = kept;
    std::memset(window.rows.data() + kept * sizeof(Index), 0, kSparseSlack * sizeof(Index));
    std::memset(window.columns.data() + kept * sizeof(Index), 0, kSparseSlack * sizeof(Index));
  }

  bool AddInTasks(const SparseParts& a, const SparseProduct& product, int64_t tasks,
                  const RunContext& context) const {
    const PlannedTensor& rows = a.format == SparseFormat::kCsc ? a.inner : a.outer;
    // Runs end with a window, so for a vector those must be the ones that a single thread has.
    const int64_t length =
        RoundUp(DivideUp(product.entries, kChunks), product.width == 1 ? kSparseWindow : 1);
    const int64_t chunks = DivideUp(product.entries, length);
    const auto positions = [&](int64_t chunk) {
      return IndexRange{chunk * length, std::min((chunk + 1) * length, product.entries)};
    };
    std::array<IndexBounds, kChunks> bounds{};
    std::array<int64_t, kChunks> samples{};
    const auto survey = [&](int64_t chunk, size_t /*worker*/) {
      bounds[chunk] = Sparse().bounds(IndicesOf(rows), positions(chunk));
      samples[chunk] = IndexAt(rows, positions(chunk).begin);
    };
    ForEachItem(context, chunks, length, survey);
    if (std::ranges::any_of(std::span(bounds).first(chunks), [&](IndexBounds of) {
          return !AreWithin(of, {0, a.rows});
        })) {
      return false;
    }
    std::ranges::sort(std::span(samples).first(chunks));
    const auto first_row = [&](int64_t task) {
      return task == 0 ? 0 : task == tasks ? a.rows : samples[task * chunks / tasks];
    };
    const auto meets = [&](int64_t task, int64_t chunk) {
      return bounds[chunk].greatest >= first_row(task) && bounds[chunk].least < first_row(task + 1);
    };
    int64_t visits = 0;
    for (int64_t pair = 0; pair < tasks * chunks; ++pair) {
      visits += meets(pair / chunks, pair % chunks) ? 1 : 0;
    }
    // Passing over an entry costs about as much as adding it to a narrow row.
    if (2 * visits > 3 * chunks && product.width < kProductsPerCost) {
      return AddAll(a, product);
    }
    const EntryOrder order = OrderOf(a);
    const bool unifies = product.width == 1 || GoesByColumn(a, product);
    return AllShares(context, tasks, kTaskCost, [&](IndexRange task, size_t /*worker*/) {
      const IndexRange own{first_row(task.begin), first_row(task.end)};
      Clear(a, product, own);
      bool is_valid = true;
      for (int64_t chunk = 0; chunk < chunks && is_valid; ++chunk) {
        is_valid = !meets(task.begin, chunk) || Add(a, product, order, positions(chunk), own);
      }
      if (unifies) {
        UnifyNans(a, product, own);
      }
      return is_valid;
    });
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreateScatteredProduct(const Offer& offer) {
  return std::make_unique<ScatteredProduct>(offer, FormatOf(offer.node.attributes));
}

}  // namespace plait::cpu
