/// SpGEMMCount and SpGEMM: their checks, scratch and tasks.
#include <algorithm>
#include <atomic>
#include <limits>
#include <optional>

#include "backends/cpu/sparse/gemm_batches.hpp"
#include "backends/cpu/sparse/sparse.hpp"
#include "backends/cpu/types.hpp"
#include "core/fail.hpp"

namespace plait::cpu {
namespace {

using In = SpGemmInput;

/// Each worker has a table with a *slot* for each column of B. Where those are far more than its entries,
/// only the columns that it uses get one, so neither time nor memory follows the others.
template <class Index>
class Slots {
 public:
  using TableBytes = size_t (*)(int64_t slots);

  static size_t ScratchBytes(const SparseParts& b, size_t workers, TableBytes table_bytes) {
    return CheckedMultiply(workers, Stride(std::min(b.columns, MostColumns(b)), table_bytes));
  }

  Slots(const SparseParts& b, bool has_stretches, const ExecutionData& data, TableBytes table_bytes)
      : b_(FactorOf(b)), tables_(static_cast<std::byte*>(data.scratch)) {
    b_.has_stretches = has_stretches;
    if (b.columns > MostColumns(b)) {
      Renumber();
    }
    stride_ = Stride(b_.columns, table_bytes);
    for (size_t worker = 0; worker < data.State<size_t>(); ++worker) {
      *TableOf(worker).is_filled = false;
    }
  }

  static Factor<Index> FactorOf(const SparseParts& matrix) {
    return {matrix.values.data, matrix.inner.As<const Index>(), matrix.outer.As<const Index>(),
            matrix.inner.shape[0], matrix.columns};
  }

  /// With slots for its columns, in the same order.
  const Factor<Index>& B() const { return b_; }

  ColumnTable TableOf(size_t worker) const {
    std::byte* start = tables_ + worker * stride_;
    return {.data = start + kMemoryAlignment, .is_filled = reinterpret_cast<bool*>(start)};
  }

  void ToColumns(Index* begin, Index* end) const {
    if (columns_ != nullptr) {
      std::transform(begin, end, begin, [&](Index slot) { return columns_[slot]; });
    }
  }

 private:
  /// A table for this many has room for the renumbering, and for a table of the slots that are left.
  static int64_t MostColumns(const SparseParts& b) { return 16 * b.inner.shape[0] + 1024; }
  static size_t Stride(int64_t slots, TableBytes table_bytes) {
    return kMemoryAlignment + RoundUp(table_bytes(slots), kMemoryAlignment);
  }

  void Renumber() {
    auto* slots = reinterpret_cast<Index*>(tables_);
    columns_ = slots + b_.entries;
    std::copy_n(b_.inner, b_.entries, columns_);
    std::sort(columns_, columns_ + b_.entries);
    Index* end = std::unique(columns_, columns_ + b_.entries);
    std::transform(b_.inner, b_.inner + b_.entries, slots, [&](Index column) {
      return static_cast<Index>(std::lower_bound(columns_, end, column) - columns_);
    });
    b_.inner = slots;
    b_.columns = end - columns_;
    tables_ += RoundUp(2 * b_.entries * sizeof(Index), kMemoryAlignment);
  }

  Factor<Index> b_;
  std::byte* tables_;
  size_t stride_ = 0;
  Index* columns_ = nullptr;
};

template <class Index>
class SpGemmStep : public SparseWorkload {
 public:
  using TableBytes = typename Slots<Index>::TableBytes;

  SpGemmStep(const Offer& offer, std::string_view family, TableBytes table_bytes)
      : SparseWorkload(offer, family, SparseFormat::kCsr), table_bytes_(table_bytes) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const final {
    // A row's number is its mark in the tables.
    if (const int64_t rows = MatrixOf(tensors, In::kA).rows; rows > std::numeric_limits<Index>::max()) {
      Fail(ErrorCode::kInvalidArgument, "indices of 32 bits cannot count {} rows", rows);
    }
    ExecutionData data{
        .kernel = Kernel(),
        .scratch_bytes = Slots<Index>::ScratchBytes(MatrixOf(tensors, In::kB), workers, table_bytes_)};
    data.SetState(workers);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const final {
    const SparseParts a = MatrixOf(tensors, In::kA);
    const SparseParts b = MatrixOf(tensors, In::kB);
    Check(a, context);
    Check(b, context);
    RunChecked(tensors, Slots<Index>::FactorOf(a),
               Slots<Index>(b, HasStretches(b, context), data, table_bytes_), context);
  }

 private:
  /// Whether all rows ascend strictly, and a sample of them suggests that it pays to look for stretches.
  bool HasStretches(const SparseParts& matrix, const RunContext& context) const {
    constexpr int64_t kSamples = 32;
    const Factor<Index> b = Slots<Index>::FactorOf(matrix);
    int64_t stretches = 0;
    for (int64_t sample = 0; sample < kSamples && b.entries > 0; ++sample) {
      const Index* row = b.offsets + sample * matrix.rows / kSamples;
      stretches += row[1] > row[0] && b.inner[row[1] - 1] - b.inner[row[0]] == row[1] - row[0] - 1 ? 1 : 0;
    }
    // Within some rows, the columns may fall only where a row starts.
    const auto ascend = [&](IndexRange rows, size_t /*worker*/) {
      const int64_t begin = b.offsets[rows.begin];
      int64_t falls =
          Sparse().count_falls(IndicesOf(matrix.inner), {begin, b.offsets[rows.end] - 1}, /*or_equal=*/true);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t start = b.offsets[row];
        falls -= start > begin && start < b.offsets[row + 1] && b.inner[start - 1] >= b.inner[start] ? 1 : 0;
      }
      return falls == 0;
    };
    return 2 * stretches > kSamples && AllLines(context, matrix.outer, b.entries, 1, ascend);
  }

  virtual void RunChecked(const WorkingMemDescriptor& tensors, const Factor<Index>& a,
                          const Slots<Index>& slots, const RunContext& context) const = 0;

  TableBytes table_bytes_;
};

template <class Index>
class SpGemmCount final : public SpGemmStep<Index> {
 public:
  explicit SpGemmCount(const Offer& offer)
      : SpGemmStep<Index>(offer, "sparse.gemm_count", [](int64_t slots) { return slots * sizeof(Index); }) {}

 private:
  void RunChecked(const WorkingMemDescriptor& tensors, const Factor<Index>& a, const Slots<Index>& slots,
                  const RunContext& context) const override {
    const PlannedTensor& result = tensors.Output(0);
    auto* offsets = result.As<Index>();
    std::atomic<int64_t> products = 0;
    const auto task = [&](IndexRange rows, size_t worker) {
      products += CountInBatches(this->Sparse(), a, slots.B(), rows, slots.TableOf(worker), offsets + 1);
      return true;
    };
    const int64_t mean_row = slots.B().entries / tensors.Input(In::kB + SparsePart::kOuter).shape[0];
    AllLines(context, tensors.Input(In::kA + SparsePart::kOuter), a.entries, 1 + mean_row, task);
    int64_t entries = 0;
    offsets[0] = 0;
    for (Index& offset : std::span(offsets, result.shape[0])) {
      entries += offset;
      offset = static_cast<Index>(entries);
    }
    CheckProductFits(entries, result.type);
    tensors.Output(1).As<int64_t>()[SpGemmSize::kEntries] = entries;
    tensors.Output(1).As<int64_t>()[SpGemmSize::kProducts] = products;
  }
};

template <class T, class Index>
class SpGemm final : public SpGemmStep<Index> {
 public:
  explicit SpGemm(const Offer& offer) : SpGemmStep<Index>(offer, "sparse.gemm", Multiplier::ScratchBytes) {}

 private:
  using Multiplier = RowMultiplier<T, Index>;

  void RunChecked(const WorkingMemDescriptor& tensors, const Factor<Index>& a, const Slots<Index>& slots,
                  const RunContext& context) const override {
    const PlannedTensor& given = tensors.Input(In::kOffsets);
    const auto* offsets = given.As<const Index>();
    const int64_t entries = tensors.Output().shape[0];
    const ProductRows<T, Index> result{offsets, entries, tensors.Output(0).As<T>(),
                                       tensors.Output(1).As<Index>()};
    const int64_t row_count = given.shape[0] - 1;
    std::atomic<int64_t> products = 0;
    std::atomic<int64_t> first_wrong = row_count;
    const auto task = [&](IndexRange rows, size_t worker) {
      RowWriter<T, Index> writer(this->Sparse(), a, slots.B(), slots.TableOf(worker), result);
      if (const std::optional<int64_t> wrong = writer.Write(rows)) {
        for (int64_t seen = first_wrong; *wrong < seen && !first_wrong.compare_exchange_weak(seen, *wrong);) {
        }
        return false;
      }
      slots.ToColumns(result.columns + offsets[rows.begin], result.columns + offsets[rows.end]);
      products += writer.Products();
      return true;
    };
    const int64_t given_products = tensors.Input(In::kSizes).As<const int64_t>()[SpGemmSize::kProducts];
    const int64_t cost =
        4 + std::clamp<int64_t>(given_products / std::max<int64_t>(entries, 1), 0, kTaskCost);
    // Tasks could overlap among offsets that do not rise, so there one thread looks for the row at fault.
    if (!(this->AreOffsets(given, entries, context) ? AllLines(context, given, entries, cost, task)
                                                    : task({0, row_count}, 0))) {
      FailProductRow(first_wrong);
    }
    CheckProductSizes(tensors.Input(In::kSizes), row_count > 0 ? offsets[row_count] : 0, products);
  }
};

}  // namespace

std::unique_ptr<IWorkload> CreateSpGemm(const Offer& offer) {
  const NodeInfo& node = offer.node;
  return ForType<int32_t, int64_t>(
      node.inputs[SparsePart::kInner].type->element, [&]<class Index>(Index) -> std::unique_ptr<IWorkload> {
        if (node.op == "SpGEMMCount") {
          return std::make_unique<SpGemmCount<Index>>(offer);
        }
        return ForType<float, double>(node.outputs[0].element,
                                      [&]<class T>(T) { return std::make_unique<SpGemm<T, Index>>(offer); });
      });
}

}  // namespace plait::cpu
