/// SpGEMMCount and SpGEMM.
#include "backends/cuda/kernels/spgemm.hpp"

#include <algorithm>

#include "backends/cuda/sparse/values.hpp"
#include "core/fail.hpp"
#include "graph/ops/sparse.hpp"

namespace plait::cuda {
namespace {

using Params = kernel::SpGemmParams;

/// The two factors, and what merging their rows needs.
struct Factors {
  Factors(const WorkingMemDescriptor& tensors, EntryOrder order_of_a, ScratchParts& scratch)
      : a(SparseParts::Of(SparseFormat::kCsr, tensors, SpGemmInput::kA), order_of_a, scratch),
        b(SparseParts::Of(SparseFormat::kCsr, tensors, SpGemmInput::kB), EntryOrder::kByRowAndColumn,
          scratch),
        params{.rows = a.stored.rows,
               .a = {a.entries, a.stored.outer, a.values},
               .b = {b.entries, b.stored.outer, b.values},
               .findings = scratch.Take(DataType::kUInt8, {sizeof(kernel::ProductFindings)})
                               .As<kernel::ProductFindings>(),
               .cursors = scratch.Take(DataType::kUInt8, {a.entries.count, sizeof(kernel::RowCursor)})
                              .As<kernel::RowCursor>()} {}

  OrderedMatrix a;
  OrderedMatrix b;
  Params params;
};

class OnFactors : public Workload {
 protected:
  OnFactors(std::string_view name, const Offer& offer)
      : Workload(name),
        indexer_(offer),
        kernel_(offer.Build<Params>({"spgemm", Format("SpGemm<{}>", NameOf(offer.InputType(0)))})) {}

  const SparseIndexer& Indexer() const { return indexer_; }

  void Launch(Params params, Params::Step step, int64_t count, Stream& stream) const {
    params.step = step;
    params.count = count;
    params.faults = stream.Faults();
    LaunchStep(kernel_, params, stream);
  }

  /// Checks and orders both, and counts the scalar products.
  void Prepare(const Factors& factors, Stream& stream) const {
    indexer_.Order(factors.a, stream);
    indexer_.Order(factors.b, stream);
    Launch(factors.params, Params::kReset, 1, stream);
    Launch(factors.params, Params::kTally, factors.a.entries.count, stream);
  }

 private:
  SparseIndexer indexer_;
  KernelOf<Params> kernel_;
};

/// cuSPARSE cannot count without room for all the scalar products, and their number is not known yet.
class Count final : public OnFactors {
 public:
  explicit Count(const Offer& offer) : OnFactors("spgemm.count", offer) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    ScratchParts scratch;
    TakeRoom(tensors, scratch);
    return {.kernel = Kernel(), .scratch_bytes = scratch.Bytes()};
  }

 private:
  static Factors TakeRoom(const WorkingMemDescriptor& tensors, ScratchParts& scratch) {
    Factors factors(tensors, EntryOrder::kStored, scratch);
    factors.params.offsets = IndicesOf(tensors.Output(0));
    factors.params.y = tensors.Output(1).data;
    factors.params.lengths = TakePrefixSums(DataType::kInt64, factors.params.rows + 1, scratch);
    return factors;
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
               Stream& stream) const override {
    ScratchParts scratch(data.scratch);
    const Factors factors = TakeRoom(tensors, scratch);
    const Params& params = factors.params;
    Prepare(factors, stream);
    Launch(params, Params::kCountRows, params.rows + 1, stream);
    Indexer().Sum(params.lengths, stream);
    Launch(params, Params::kPublish, params.rows + 1, stream);
  }
};

/// cuSPARSE tells its needs only once it has the matrices. This is a guess, with room to sort each scalar
/// product. Where it falls short, our own kernel multiplies.
size_t GuessWorkspace(const SparseSparseProduct& product, int64_t scalar_products) {
  constexpr double kLeast = 1 << 20;
  constexpr double kMost = int64_t{1} << 31;
  constexpr double kPerItem = 64;
  const double items = static_cast<double>(std::max<int64_t>(scalar_products, 0)) +
                       static_cast<double>(product.a.entries + product.a.rows);
  return RoundUp(static_cast<size_t>(std::min(kLeast + kPerItem * items, kMost)), kAlignment);
}

class Multiply final : public OnFactors {
 public:
  explicit Multiply(const Offer& offer)
      : OnFactors("spgemm.cusparse", offer), stager_(offer, WideTypeOf(offer.OutputType())) {}

  bool CanBeCaptured() const override { return false; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const int64_t products = tensors.Input(SpGemmInput::kSizes).As<const int64_t>()[SpGemmSize::kProducts];
    ScratchParts scratch;
    const Room room = TakeRoom(tensors, scratch);
    ExecutionData data{.kernel = Kernel(),
                       .scratch_bytes = scratch.Bytes() + GuessWorkspace(room.product, products)};
    data.SetState(products);
    return data;
  }

 private:
  struct Room {
    Factors factors;
    SparseSparseProduct product;
  };

  /// The spare entries of a meet empty rows, and those of b are met by none, so neither adds to the result.
  static Room TakeRoom(const WorkingMemDescriptor& tensors, ScratchParts& scratch) {
    const Factors factors(tensors, EntryOrder::kByRowAndColumn, scratch);
    const int64_t a_side = SpareSideFor(factors.a);
    const int64_t b_side = SpareSideFor(factors.b);
    const int64_t rows = factors.a.stored.rows + a_side;
    const int64_t depth = factors.b.stored.rows + b_side + a_side;
    const int64_t columns = std::max<int64_t>(factors.b.stored.columns, b_side);
    const int64_t a_entries = factors.a.entries.count;
    const int64_t b_entries = factors.b.entries.count;
    const int64_t entries = tensors.Output().shape[0];
    const DataType type = WideTypeOf(factors.a.type);
    const DataType index = IndexTypeFor(std::max({rows, depth, columns, a_entries, b_entries, entries}));
    return {factors,
            {TakeCompact({type, index, rows, depth, a_entries}, /*has_offsets=*/true, scratch),
             TakeCompact({type, index, depth, columns, b_entries}, /*has_offsets=*/true, scratch),
             {type, index, rows, columns, entries, scratch.Take(type, {entries}).data,
              scratch.Take(index, {entries}).data, nullptr, scratch.Take(index, {rows + 1}).data}}};
  }

  bool TryLibrary(const WorkingMemDescriptor& tensors, const Room& room, Stream& stream) const {
    const auto& [a, b, params] = room.factors;
    if (a.entries.count == 0 || b.entries.count == 0) {
      return false;
    }
    stager_.Compact(a, room.product.a, b.stored.rows + SpareSideFor(b), /*pattern_only=*/false, Indexer(),
                    stream);
    stager_.Compact(b, room.product.b, 0, /*pattern_only=*/false, Indexer(), stream);
    stager_.Inspect(a, tensors.Input(SpGemmInput::kB), /*always=*/false, stream);
    stager_.Inspect(b, tensors.Input(SpGemmInput::kA), /*always=*/false, stream);
    return stream.TryMultiply(room.product);
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
               Stream& stream) const override {
    ScratchParts scratch(data.scratch);
    Room room = TakeRoom(tensors, scratch);
    room.product.workspace = scratch.Rest(data);
    const CompactMatrix& staged = room.product.y;
    Params& params = room.factors.params;
    params.y = tensors.Output(0).data;
    params.columns = IndicesOf(tensors.Output(1));
    params.offsets = IndicesOf(tensors.Input(SpGemmInput::kOffsets));
    params.entries = staged.entries;
    params.products = data.State<int64_t>();

    Prepare(room.factors, stream);
    if (TryLibrary(tensors, room, stream)) {
      params.staged_values = staged.values;
      params.staged_columns = {staged.column_indices, ElementBytes(staged.index)};
      params.staged_offsets = {staged.offsets, ElementBytes(staged.index)};
      Launch(params, Params::kAdopt, staged.entries, stream);
    }
    Launch(params, Params::kMultiply, params.rows, stream);
    Launch(params, Params::kVerify, 1, stream);
  }

  SparseStager stager_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateSpGemm(const Offer& offer) {
  const bool counts = offer.node.op == "SpGEMMCount";
  // The count goes where the product goes.
  if ((!counts && offer.node.op != "SpGEMM") || !IsSparseFloat(offer.InputType(0)) ||
      offer.target.SparseLibrary() == nullptr) {
    return nullptr;
  }
  if (counts) {
    return std::make_unique<Count>(offer);
  }
  return std::make_unique<Multiply>(offer);
}

}  // namespace plait::cuda
