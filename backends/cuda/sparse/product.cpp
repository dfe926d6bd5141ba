/// SpMV, SpMM, SpMM24 and SDDMM.
#include <algorithm>

#include "backends/cuda/sparse/values.hpp"
#include "graph/ops/sparse.hpp"

namespace plait::cuda {
namespace {

/// A product of a sparse matrix through cuSPARSE. Its `by_row` is the result, or SDDMM's first dense operand.
class Unstructured {
 public:
  Unstructured(const Offer& offer, const ISparseLibrary& library, SparseProduct::Kind kind)
      : library_(library),
        kind_(kind),
        format_(FormatOf(offer.node.attributes)),
        indexer_(offer),
        stager_(offer, WideTypeOf(offer.OutputType())) {}

  const SparseIndexer& Indexer() const { return indexer_; }

  size_t ScratchBytes(const WorkingMemDescriptor& tensors) const {
    ScratchParts scratch;
    const Room room = TakeRoom(tensors, scratch);
    return scratch.Bytes() + (room.HasWork() ? library_.WorkspaceFor(room.product) : 0);
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data, Stream& stream) const {
    ScratchParts scratch(data.scratch);
    Room room = TakeRoom(tensors, scratch);
    SparseProduct& product = room.product;
    const PlannedTensor& by_column = ByColumn(tensors);
    indexer_.Order(room.matrix, stream);
    stager_.Compact(room.matrix, product.matrix, 0, IsSampled(), indexer_, stream);
    // cuSPARSE is to multiply the old result by 0, and may take that at its word.
    if (!IsSampled()) {
      stager_.Clear(room.by_row, stream);
    }
    if (room.HasWork()) {
      product.by_row =
          IsSampled() ? stager_.Stage(tensors.Input(kDenseOperand), room.by_row, stream) : room.by_row.data;
      product.by_column = stager_.Stage(by_column, room.by_column, stream);
      product.workspace = scratch.Rest(data);
      stream.Multiply(product);
    }
    if (IsSampled()) {
      stager_.Scale(room.matrix, product.matrix, tensors.Output().data, stream);
    } else {
      stager_.Inspect(room.matrix, by_column, /*always=*/false, stream);
      stager_.Finish(room.matrix, by_column, room.by_row.data, tensors.Output(), stream);
    }
  }

 private:
  struct Room {
    OrderedMatrix matrix;
    SparseProduct product;
    PlannedTensor by_row;
    PlannedTensor by_column;

    bool HasWork() const { return product.matrix.entries > 0 && product.width > 0; }
  };

  bool IsSampled() const { return kind_ == SparseProduct::kSampled; }
  const PlannedTensor& ByColumn(const WorkingMemDescriptor& tensors) const {
    return tensors.Input(kDenseOperand + (IsSampled() ? 1 : 0));
  }

  Room TakeRoom(const WorkingMemDescriptor& tensors, ScratchParts& scratch) const {
    const OrderedMatrix matrix(SparseParts::Of(format_, tensors), EntryOrder::kByRowAndColumn, scratch);
    const int64_t side = SpareSideFor(matrix);
    const int64_t rows = CheckedAdd<int64_t>(matrix.stored.rows, side);
    const int64_t columns = std::max<int64_t>(matrix.stored.columns, side);
    const int64_t entries = matrix.entries.count;
    const int64_t width = kind_ == SparseProduct::kVector ? 1 : ByColumn(tensors).shape[1];
    const DataType type = WideTypeOf(matrix.type);
    const CompactMatrix compact =
        TakeCompact({type, IndexTypeFor(std::max({rows, columns, entries})), rows, columns, entries},
                    IsSampled(), scratch);
    return {matrix,
            {kind_, compact, width},
            scratch.Take(type, {rows, width}),
            scratch.Take(type, {columns, width})};
  }

  const ISparseLibrary& library_;
  SparseProduct::Kind kind_;
  SparseFormat format_;
  SparseIndexer indexer_;
  SparseStager stager_;
};

/// A product of a 2:4 matrix through cuSPARSELt, which packs it from its dense form.
class Structured {
 public:
  Structured(const Offer& offer, const ISparseLibrary& library)
      : library_(library), stager_(offer, offer.OutputType()) {}

  static bool HasWholeTiles(const WorkingMemDescriptor& tensors) {
    const StructuredProduct product = InWholeTiles(tensors);
    return tensors.Output().shape[0] == product.rows &&
           tensors.Input(kDenseOperand).shape == Shape{product.depth, product.columns};
  }

  /// For the next larger sizes that are whole tiles. Nothing if cuSPARSELt does not take those.
  std::optional<size_t> ScratchBytes(const WorkingMemDescriptor& tensors) const {
    ScratchParts scratch;
    const Room room = TakeRoom(tensors, scratch);
    const std::optional<size_t> workspace =
        room.product.depth > 0 ? library_.WorkspaceFor(room.product) : std::nullopt;
    return workspace ? std::optional(scratch.Bytes() + *workspace) : std::nullopt;
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data, const SparseIndexer& indexer,
               Stream& stream) const {
    ScratchParts scratch(data.scratch);
    Room room = TakeRoom(tensors, scratch);
    const PlannedTensor& b = tensors.Input(kDenseOperand);
    indexer.Order(room.matrix, stream);
    stager_.ToDense(room.matrix, room.a, stream);
    stager_.Clear(room.y, stream);
    room.product.a = room.a.data;
    room.product.b = stager_.Stage(b, room.b, stream);
    room.product.y = room.y.data;
    room.product.workspace = scratch.Rest(data);
    stream.Multiply(room.product);
    // It cannot tell a stored zero from an absent entry.
    stager_.Inspect(room.matrix, b, /*always=*/true, stream);
    stager_.Finish(room.matrix, b, room.y.data, tensors.Output(), stream);
  }

 private:
  struct Room {
    OrderedMatrix matrix;
    StructuredProduct product;
    PlannedTensor a;
    PlannedTensor b;
    PlannedTensor y;
  };

  static StructuredProduct InWholeTiles(const WorkingMemDescriptor& tensors) {
    const PlannedTensor& b = tensors.Input(kDenseOperand);
    return {b.type, RoundUp(tensors.Output().shape[0], StructuredProduct::kTile),
            RoundUp(b.shape[0], StructuredProduct::kTile),
            RoundUp(b.shape[1], StructuredProduct::kColumnTile)};
  }

  static Room TakeRoom(const WorkingMemDescriptor& tensors, ScratchParts& scratch) {
    const StructuredProduct product = InWholeTiles(tensors);
    return {{SparseParts::Of(SparseFormat::kTwoOfFour, tensors), EntryOrder::kByRowAndColumn, scratch},
            product,
            scratch.Take(product.type, {product.rows, product.depth}),
            scratch.Take(product.type, {product.depth, product.columns}),
            scratch.Take(product.type, {product.rows, product.columns})};
  }

  const ISparseLibrary& library_;
  SparseStager stager_;
};

constexpr std::string_view kByCusparse = "sparse.cusparse";
constexpr std::string_view kByCusparseLt = "sparse.cusparselt";

class SparseTimesDense final : public Workload {
 public:
  SparseTimesDense(const Offer& offer, const ISparseLibrary& library, SparseProduct::Kind kind,
                   bool may_be_structured)
      : Workload(may_be_structured ? kByCusparseLt : kByCusparse), unstructured_(offer, library, kind) {
    if (may_be_structured) {
      structured_.emplace(offer, library);
    }
  }

  /// There is room for either way, since a smaller shape may take the other.
  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const std::optional<size_t> structured = structured_ ? structured_->ScratchBytes(tensors) : std::nullopt;
    return {.kernel = structured && Structured::HasWholeTiles(tensors) ? kByCusparseLt : kByCusparse,
            .scratch_bytes = std::max(unstructured_.ScratchBytes(tensors), structured.value_or(0))};
  }

 private:
  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
               Stream& stream) const override {
    if (data.kernel == kByCusparseLt) {
      structured_->Enqueue(tensors, data, unstructured_.Indexer(), stream);
    } else {
      unstructured_.Enqueue(tensors, data, stream);
    }
  }

  Unstructured unstructured_;
  std::optional<Structured> structured_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateSparseProduct(const Offer& offer) {
  const std::string_view op = offer.node.op;
  if ((op != "SpMV" && op != "SpMM" && op != "SpMM24" && op != "SDDMM") ||
      !IsSparseFloat(offer.OutputType())) {
    return nullptr;
  }
  const ISparseLibrary* library = offer.target.SparseLibrary();
  if (library == nullptr) {
    return nullptr;
  }
  const SparseProduct::Kind kind = op == "SpMV"    ? SparseProduct::kVector
                                   : op == "SDDMM" ? SparseProduct::kSampled
                                                   : SparseProduct::kMatrix;
  const bool may_be_structured =
      op == "SpMM24" && BitsOf(offer.OutputType()) == 16 && library->HasStructuredProducts();
  return std::make_unique<SparseTimesDense>(offer, *library, kind, may_be_structured);
}

}  // namespace plait::cuda
