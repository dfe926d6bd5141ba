/// SpMV, SpMM and SpMM24.
#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "backends/cpu/sparse/sparse.hpp"
#include "core/fail.hpp"

namespace plait::cpu {
namespace {

int64_t WidthOf(const WorkingMemDescriptor& tensors) {
  const Shape& shape = tensors.Output().shape;
  return shape.Rank() > 1 ? shape[1] : 1;
}

SparseProduct ProductOf(const SparseParts& a, const WorkingMemDescriptor& tensors) {
  const bool has_blocks = a.format == SparseFormat::kBsr;
  return {.values = a.values.data,
          .inner = IndicesOf(a.inner),
          .outer = IndicesOf(a.outer),
          .entries = a.values.shape[0],
          .rows = a.rows,
          .columns = a.columns,
          .block_height = has_blocks ? a.values.shape[1] : 1,
          .block_width = has_blocks ? a.values.shape[2] : 1,
          .b = tensors.Input(kDenseOperand).data,
          .y = tensors.Output().data,
          .width = WidthOf(tensors)};
}

/// About how many products take as long as one element does in other workloads.
constexpr int64_t kProductsPerCost = 16;

/// CSR and BSR: each task writes rows of its own.
class ProductByRows final : public SparseWorkload {
 public:
  ProductByRows(const Offer& offer, SparseFormat format)
      : SparseWorkload(offer, format == SparseFormat::kBsr ? "sparse.blocks" : "sparse.rows", format) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const SparseParts a = MatrixOf(tensors);
    const SparseProduct product = ProductOf(a, tensors);
    const int64_t block_size = product.block_height * product.block_width;
    const auto multiply = block_size > 1 ? Typed().multiply_blocks : Typed().multiply_rows;
    const auto task = [&](IndexRange rows, size_t /*worker*/) { return multiply(product, rows); };
    const int64_t cost = std::min(block_size, kTaskCost) * DivideUp(product.width, kProductsPerCost);
    if (IndexAt(a.outer, 0) != 0 || IndexAt(a.outer, a.outer.shape[0] - 1) != product.entries ||
        !AllLines(context, a.outer, product.entries, cost, task)) {
      FailEntries(a);
    }
  }
};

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
  static constexpr int64_t kWindow = 512;
  static constexpr int64_t kLeastRun = 4;

  /// Room for entries of any type.
  struct alignas(kMemoryAlignment) Window {
    using Bytes = std::array<std::byte, (kWindow + kSparseSlack) * sizeof(int64_t)>;
    Bytes values;
    Bytes rows;
    Bytes columns;
  };

  static void Clear(const SparseParts& a, const SparseProduct& product, IndexRange rows) {
    const int64_t row_bytes = product.width * ElementBytes(a.values.type);
    std::memset(static_cast<std::byte*>(product.y) + rows.begin * row_bytes, 0,
                (rows.end - rows.begin) * row_bytes);
  }

  /// By a sample from the middle: whether neighbouring entries reach so few rows of the result that these
  /// stay in a cache.
  bool IsNarrowBand(const SparseProduct& product) const {
    constexpr int64_t kCachedElements = 1 << 12;
    const int64_t middle = product.entries / 2;
    if (middle < kWindow) {
      return false;
    }
    const IndexBounds met = Sparse().bounds(product.inner, {middle, middle + kWindow});
    return met.least >= 0 && met.greatest - met.least < kCachedElements / std::max<int64_t>(product.width, 1);
  }

  bool AddAll(const SparseParts& a, const SparseProduct& product) const {
    Clear(a, product, {0, a.rows});
    return a.format == SparseFormat::kCsc && (product.width == 1 || IsNarrowBand(product))
               ? Typed().add_columns(product)
               : Add(a, product, {0, product.entries}, {0, a.rows});
  }

  /// A window at a time, which stays in the cache from its check to its last tile. CSC becomes COO on the
  /// way.
  bool Add(const SparseParts& a, const SparseProduct& product, IndexRange positions, IndexRange rows) const {
    Window window;
    const bool by_column = a.format == SparseFormat::kCsc;
    int64_t column = by_column ? FindLine(a.outer, positions.begin + 1) - 1 : 0;
    for (int64_t first = positions.begin; first < positions.end; first += kWindow) {
      const auto from_first = [&](const PlannedTensor& part) {
        return part.As<const std::byte>() + first * ElementBytes(part.type);
      };
      const int64_t count = std::min(kWindow, positions.end - first);
      ScatteredEntries list{.values = from_first(a.values),
                            .rows = {from_first(by_column ? a.inner : a.outer), product.inner.is_wide},
                            .columns = {from_first(a.inner), product.inner.is_wide},
                            .count = count,
                            .following = product.entries - first - count,
                            .is_by_column = by_column,
                            .b = product.b,
                            .y = product.y,
                            .width = product.width};
      const IndexBounds met = Sparse().bounds(list.rows, {0, count});
      const IndexBounds inner = by_column ? met : Sparse().bounds(list.columns, {0, count});
      if (!AreWithin(met, {0, a.rows}) || (!by_column && !AreWithin(inner, {0, a.columns}))) {
        return false;
      }
      list.spread = inner.greatest - inner.least;
      list.has_runs = !by_column && product.width == 1 && (met.greatest - met.least) * kLeastRun < count &&
                      Sparse().count_falls(list.rows, {0, count - 1}, false) == 0;
      if (by_column) {
        column = Sparse().expand(product.outer, column, {first, first + count}, window.columns.data());
        list.columns.data = window.columns.data();
      }
      if (!AreWithin(met, rows)) {
        const bool is_single = a.values.type == DataType::kFloat32;
        const auto keep = list.rows.is_wide ? (is_single ? Keep<float, int64_t> : Keep<double, int64_t>)
                                            : (is_single ? Keep<float, int32_t> : Keep<double, int32_t>);
        keep(rows, list, window);
      }
      Typed().scatter(list);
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
    const int64_t length = RoundUp(DivideUp(product.entries, kChunks), product.width == 1 ? kWindow : 1);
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
    return AllShares(context, tasks, kTaskCost, [&](IndexRange task, size_t /*worker*/) {
      const IndexRange own{first_row(task.begin), first_row(task.end)};
      Clear(a, product, own);
      bool is_valid = true;
      for (int64_t chunk = 0; chunk < chunks && is_valid; ++chunk) {
        is_valid = !meets(task.begin, chunk) || Add(a, product, positions(chunk), own);
      }
      return is_valid;
    });
  }
};

class TwoOfFourProduct final : public SparseWorkload {
 public:
  explicit TwoOfFourProduct(const Offer& offer)
      : SparseWorkload(offer, "sparse.two_of_four", SparseFormat::kTwoOfFour) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const SparseParts a = MatrixOf(tensors);
    // A wide product asks for the planes too, so that a narrower one never needs more.
    const int64_t width = WidthOf(tensors);
    const size_t planes = ByteSize(a.values.type, {std::min(width, MostNarrow()), kPlanes, PlaneLength(a)});
    return {.kernel = Kernel(),
            .scratch_bytes = std::max(planes, width > MostNarrow() ? workers * PanelBytes(a) : 0)};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const SparseParts a = MatrixOf(tensors);
    const SparseProduct product = ProductOf(a, tensors);
    Check(a, context);
    if (product.width > MostNarrow()) {
      const int64_t panels = DivideUp(product.width, Typed().panel_width);
      const int64_t parts = DivideUp(a.rows, kPanelTaskRows);
      const int64_t rows = DivideUp(a.rows, parts);
      return ForEachItem(context, parts * panels, rows * a.columns, [&](int64_t task, size_t worker) {
        const int64_t first = task / panels * rows;
        Typed().multiply_panel(product, {first, std::min(first + rows, a.rows)},
                               task % panels * Typed().panel_width,
                               static_cast<std::byte*>(data.scratch) + worker * PanelBytes(a));
      });
    }
    a.values.type == DataType::kFloat32 ? Spread(product, PlaneLength(a), static_cast<float*>(data.scratch))
                                        : Spread(product, PlaneLength(a), static_cast<double*>(data.scratch));
    constexpr int64_t kStrip = 4;
    ForEachShare(
        context, DivideUp(a.rows, kStrip), a.columns, [&](int64_t begin, int64_t end, size_t /*worker*/) {
          Typed().multiply_planes(product, {begin * kStrip, std::min(end * kStrip, a.rows)}, data.scratch);
        });
  }

 private:
  /// Up to half a vector of columns, lanes along the rows are faster.
  int64_t MostNarrow() const { return std::max<int64_t>(Typed().panel_width / 8, 1); }
  static int64_t PlaneLength(const SparseParts& a) { return RoundUp(a.values.shape[1], kWordEntries); }
  size_t PanelBytes(const SparseParts& a) const {
    const int64_t rows = std::min(RoundUp<int64_t>(a.rows, 2), kPanelTaskRows);
    return kPanelBlockBytes + ByteSize(a.values.type, {rows, Typed().panel_width});
  }

  template <class T>
  static void Spread(const SparseProduct& product, int64_t length, T* planes) {
    for (int64_t plane = 0; plane < product.width * kPlanes; ++plane, planes += length) {
      const T* b = static_cast<const T*>(product.b) + plane / kPlanes;
      int64_t entry = 0;
      for (int64_t row = plane % kPlanes; row < product.columns; row += kGroupColumns) {
        planes[entry++] = b[row * product.width];
        planes[entry++] = b[(row + 1) * product.width];
      }
      std::fill(planes + entry, planes + length, 0);
    }
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreateSparseProduct(const Offer& offer) {
  using enum SparseFormat;
  const SparseFormat format = FormatOf(offer.node.attributes);
  if (format == kTwoOfFour) {
    return std::make_unique<TwoOfFourProduct>(offer);
  }
  if (format == kCoo || format == kCsc) {
    return std::make_unique<ScatteredProduct>(offer, format);
  }
  return std::make_unique<ProductByRows>(offer, format);
}

}  // namespace plait::cpu
