/// Concat and Gather.
#include <algorithm>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/kernels/sparse_table.hpp"
#include "backends/cpu/workload.hpp"
#include "core/fail.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

/// The bytes of the axes from `axis` on.
int64_t BytesFrom(const PlannedTensor& tensor, size_t axis) {
  return SizeOfAxes(tensor.shape, axis, tensor.shape.Rank()) * ElementBytes(tensor.type);
}

class Concat final : public Workload {
 public:
  explicit Concat(const Offer& offer)
      : Workload(offer.kernels, "concat"), axis_(offer.node.attributes.Int("axis")) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const PlannedTensor& output = tensors.Output();
    const size_t axis = FromFront(axis_, output.shape.Rank());
    const int64_t row_bytes = BytesFrom(output, axis);
    ForEachShare(context, SizeOfAxes(output.shape, 0, axis), row_bytes / ElementBytes(output.type),
                 [&](int64_t begin, int64_t end, size_t /*worker*/) {
                   std::byte* to = output.As<std::byte>() + begin * row_bytes;
                   for (const PlannedTensor* input : tensors.inputs) {
                     const int64_t bytes = BytesFrom(*input, axis);
                     CopyChunks(end - begin, bytes, to, row_bytes,
                                input->As<const std::byte>() + begin * bytes, bytes);
                     to += bytes;
                   }
                 });
  }

 private:
  int64_t axis_;
};

class Gather final : public Workload {
 public:
  explicit Gather(const Offer& offer)
      : Workload(offer.kernels, "gather"), axis_(offer.node.attributes.Int("axis")) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const PlannedTensor& indices = tensors.Input(1);
    const auto count = static_cast<size_t>(indices.shape.Elements());
    if (indices.type == DataType::kInt32) {
      Copy(tensors, std::span(indices.As<const int32_t>(), count), context);
    } else {
      Copy(tensors, std::span(indices.As<const int64_t>(), count), context);
    }
  }

 private:
  template <class Index>
  void Copy(const WorkingMemDescriptor& tensors, std::span<const Index> indices,
            const RunContext& context) const {
    const PlannedTensor& x = tensors.Input(0);
    const size_t axis = FromFront(axis_, x.shape.Rank());
    const int64_t size = x.shape[axis];
    // Checked beforehand, since a task may not throw.
    if (!indices.empty()) {
      const IndexBounds bounds = Table().sparse->bounds({indices.data(), sizeof(Index) == sizeof(int64_t)},
                                                        {0, std::ssize(indices)});
      if (bounds.least < -size || bounds.greatest >= size) {
        Fail(ErrorCode::kInvalidArgument, "index {} is out of range for axis {}, of size {}",
             *std::ranges::find_if(indices, [&](int64_t index) { return index < -size || index >= size; }),
             axis, size);
      }
    }
    const int64_t bytes = BytesFrom(x, axis + 1);
    const int64_t count = std::ssize(indices);
    ForEachShare(context, SizeOfAxes(x.shape, 0, axis) * count, bytes / ElementBytes(x.type),
                 [&](int64_t begin, int64_t end, size_t /*worker*/) {
                   while (begin < end) {
                     const std::byte* from = x.As<const std::byte>() + begin / count * size * bytes;
                     const Index* some = &indices[begin % count];
                     const int64_t chunks = std::min(end - begin, count - begin % count);
                     CopyChunks(
                         chunks, bytes, tensors.Output().As<std::byte>() + begin * bytes, bytes,
                         [=](int64_t i) { return from + (some[i] < 0 ? some[i] + size : some[i]) * bytes; });
                     begin += chunks;
                   }
                 });
  }

  int64_t axis_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateConcat(const Offer& offer) {
  return offer.node.op == "Concat" ? std::make_unique<Concat>(offer) : nullptr;
}

std::unique_ptr<IWorkload> CreateGather(const Offer& offer) {
  return offer.node.op == "Gather" ? std::make_unique<Gather>(offer) : nullptr;
}

}  // namespace plait::cpu
