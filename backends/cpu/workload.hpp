/// What the workloads of the cpu backend share, and the functions that make them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <plait/backend.hpp>

#include "backends/cpu/kernels/table.hpp"
#include "core/arithmetic.hpp"
#include "core/element.hpp"

namespace plait::cpu {

/// A node on offer, with all that is needed to make its workload.
struct Offer {
  const NodeInfo& node;
  ILoadContext& context;
  const Kernels& kernels;
  bool allows_winograd = true;
};

class Workload : public IWorkload {
 public:
  Workload(const Kernels& kernels, std::string_view family) : kernels_(kernels), name_(NameOf(family)) {}

  std::string_view Kernel() const final { return name_; }

 protected:
  /// "conv.direct" becomes "conv.direct.avx2".
  std::string NameOf(std::string_view kernel) const;
  const Kernels& Table() const { return kernels_; }

 private:
  const Kernels& kernels_;
  std::string name_;
};

// Each returns null for a node that it does not take. These are offered only nodes whose output is f32,
std::unique_ptr<IWorkload> CreatePaired(const Offer& offer);
std::unique_ptr<IWorkload> CreateMatMul(const Offer& offer);
std::unique_ptr<IWorkload> CreateAttention(const Offer& offer);
std::unique_ptr<IWorkload> CreateConv(const Offer& offer);
std::unique_ptr<IWorkload> CreatePooledConv(const Offer& offer);
std::unique_ptr<IWorkload> CreateConvTranspose(const Offer& offer);
std::unique_ptr<IWorkload> CreateDepthwise(const Offer& offer);
std::unique_ptr<IWorkload> CreatePool(const Offer& offer);
std::unique_ptr<IWorkload> CreateRecurrent(const Offer& offer);
std::unique_ptr<IWorkload> CreateElementwise(const Offer& offer);
std::unique_ptr<IWorkload> CreateNormalization(const Offer& offer);
std::unique_ptr<IWorkload> CreateSampling(const Offer& offer);
std::unique_ptr<IWorkload> CreateWeightOnly(const Offer& offer);
// these any type of whole bytes.
std::unique_ptr<IWorkload> CreateConcat(const Offer& offer);
std::unique_ptr<IWorkload> CreateGather(const Offer& offer);
std::unique_ptr<IWorkload> CreatePad(const Offer& offer);
std::unique_ptr<IWorkload> CreateResize(const Offer& offer);
std::unique_ptr<IWorkload> CreateArgMaxPool(const Offer& offer);
std::unique_ptr<IWorkload> CreatePlainMatMul(const Offer& offer);
std::unique_ptr<IWorkload> CreateScalar(const Offer& offer);
// and these every node.
std::unique_ptr<IWorkload> CreateReduce(const Offer& offer);
std::unique_ptr<IWorkload> CreateIndexing(const Offer& offer);
std::unique_ptr<IWorkload> CreateQuantized(const Offer& offer);
std::unique_ptr<IWorkload> CreateSparse(const Offer& offer);
std::unique_ptr<IWorkload> CreatePruned(const Offer& offer);

std::unique_ptr<IWorkload> CreateStridedCopy(const Kernels& kernels);

/// The function that the operator or activation `name` computes, if it is one of those of one operand.
std::optional<UnaryFunction> FindUnaryFunction(std::string_view name, const Attributes& attributes);

/// The activation of a node with an epilogue.
UnaryFunction FusedActivation(const NodeInfo& node);

/// The epilogue of a run, from the first element of the output. The caller sets the residual's row stride.
Epilogue EpilogueOf(const WorkingMemDescriptor& tensors, const UnaryFunction& activation);

/// The same epilogue for the part of the output that starts here.
Epilogue MoveEpilogue(Epilogue epilogue, int64_t residual_offset, int64_t column);

/// Whether the elements along the last axis are contiguous.
bool HasContiguousRows(const PlannedTensor& tensor);

/// Whether a kernel can read this tensor as a residual.
bool IsResidualReadable(const PlannedTensor& tensor);

/// Null if the input was left out.
const float* OptionalInput(const WorkingMemDescriptor& tensors, size_t input);

/// The product of the sizes of the axes from `begin` to `end`.
inline int64_t SizeOfAxes(const Shape& shape, size_t begin, size_t end) {
  int64_t size = 1;
  for (size_t axis = begin; axis < end; ++axis) {
    size *= shape[axis];
  }
  return size;
}

/// The floats of a cache line, on which each part of a packed buffer starts.
inline constexpr int64_t kLineElements = kMemoryAlignment / sizeof(float);

/// About how many elements a task should touch: some microseconds of work, which pays for handing it out.
inline constexpr int64_t kTaskCost = int64_t{1} << 15;

/// The size of the fewest equal pieces of `size` that are no larger than `limit`, a multiple of `grain`.
int64_t EvenPiece(int64_t size, int64_t limit, int64_t grain);

/// How a product is cut into tasks.
struct Blocks {
  int64_t rows;
  int64_t columns;
  int64_t block_rows;
  int64_t block_columns;
};

/// The rows of a block, lowered to a multiple of `grain` if the blocks would not share out evenly.
int64_t RowsForWorkers(const Blocks& blocks, int64_t grain, size_t workers);

/// Shares `items`, each of which costs about `item_cost` elements, among the workers, and calls
/// `body(begin, end, worker)` for each share. The shares do not depend on the number of workers.
template <class Body>
void ForEachShare(const RunContext& context, int64_t items, int64_t item_cost, const Body& body) {
  if (items == 0) {
    return;
  }
  if (items == 1 || (items < kTaskCost && item_cost < kTaskCost && items * item_cost < kTaskCost)) {
    return body(0, items, 0);
  }
  // An even number of them, since that suits most numbers of workers.
  const int64_t most_items = DivideUp(kTaskCost, std::max<int64_t>(item_cost, 1));
  const int64_t share = DivideUp(items, RoundUp<int64_t>(DivideUp(items, most_items), 2));
  context.ParallelFor(DivideUp(items, share), [&](int64_t task, size_t worker) {
    body(task * share, std::min(items, (task + 1) * share), worker);
  });
}

/// The same, calling `body(item, worker)` for each item.
template <class Body>
void ForEachItem(const RunContext& context, int64_t items, int64_t item_cost, const Body& body) {
  ForEachShare(context, items, item_cost, [&](int64_t begin, int64_t end, size_t worker) {
    for (int64_t item = begin; item < end; ++item) {
      body(item, worker);
    }
  });
}

}  // namespace plait::cpu
