/// SparseConvert and SparseToDense, which need no library.
#include "backends/cuda/sparse/values.hpp"
#include "graph/ops/sparse.hpp"

namespace plait::cuda {
namespace {

class Convert final : public Workload {
 public:
  explicit Convert(const Offer& offer)
      : Workload("sparse.convert"),
        from_(FormatOf(offer.node.attributes)),
        to_(FormatOf(offer.node.attributes, "to")),
        indexer_(offer) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    ScratchParts scratch;
    TakeRoom(tensors, scratch);
    return {.kernel = Kernel(), .scratch_bytes = scratch.Bytes()};
  }

 private:
  struct Room {
    OrderedMatrix matrix;
    PlannedTensor lines;
  };

  Room TakeRoom(const WorkingMemDescriptor& tensors, ScratchParts& scratch) const {
    const EntryOrder order = to_ == SparseFormat::kCoo   ? EntryOrder::kStored
                             : to_ == SparseFormat::kCsr ? EntryOrder::kByRow
                                                         : EntryOrder::kByColumn;
    const PlannedTensor& inner = tensors.Output(SparsePart::kInner);
    return {{SparseParts::Of(from_, tensors), order, scratch},
            to_ == SparseFormat::kCoo ? tensors.Output(SparsePart::kOuter)
                                      : scratch.Take(inner.type, inner.shape)};
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
               Stream& stream) const override {
    ScratchParts scratch(data.scratch);
    const Room room = TakeRoom(tensors, scratch);
    indexer_.Order(room.matrix, stream);
    indexer_.Permute(room.matrix, tensors.Output(SparsePart::kValues), room.lines,
                     tensors.Output(SparsePart::kInner), stream);
    if (to_ != SparseFormat::kCoo) {
      indexer_.FindOffsets(room.lines, tensors.Output(SparsePart::kOuter), stream);
    }
  }

  SparseFormat from_;
  SparseFormat to_;
  SparseIndexer indexer_;
};

class ToDense final : public Workload {
 public:
  explicit ToDense(const Offer& offer)
      : Workload("sparse.to_dense"),
        format_(FormatOf(offer.node.attributes)),
        indexer_(offer),
        stager_(offer, offer.OutputType()) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    ScratchParts scratch;
    TakeRoom(tensors, scratch);
    return {.kernel = Kernel(), .scratch_bytes = scratch.Bytes()};
  }

 private:
  OrderedMatrix TakeRoom(const WorkingMemDescriptor& tensors, ScratchParts& scratch) const {
    return {SparseParts::Of(format_, tensors), EntryOrder::kByRowAndColumn, scratch};
  }

  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
               Stream& stream) const override {
    ScratchParts scratch(data.scratch);
    const OrderedMatrix matrix = TakeRoom(tensors, scratch);
    indexer_.Order(matrix, stream);
    stager_.ToDense(matrix, tensors.Output(), stream);
  }

  SparseFormat format_;
  SparseIndexer indexer_;
  SparseStager stager_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateSparseConversion(const Offer& offer) {
  if (offer.node.op == "SparseConvert") {
    return std::make_unique<Convert>(offer);
  }
  if (offer.node.op == "SparseToDense" && IsSparseFloat(offer.OutputType())) {
    return std::make_unique<ToDense>(offer);
  }
  return nullptr;
}

}  // namespace plait::cuda
