#include <algorithm>

#include "backends/cpu/loop_nest.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

struct ReduceKind {
  std::string_view name;
  ReduceOp op;
  bool is_mean = false;
};

constexpr ReduceKind kReductions[] = {
    {"ReduceSum", ReduceOp::kSum}, {"ReduceMean", ReduceOp::kSum, true}, {"ReduceProd", ReduceOp::kProduct},
    {"ReduceMax", ReduceOp::kMax}, {"ReduceMin", ReduceOp::kMin},
};

class Reduce final : public Workload {
 public:
  Reduce(const Kernels& kernels, const ReduceKind& kind) : Workload(kernels, "reduce"), kind_(kind) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const Shape& shape = tensors.Input(0).shape;
    const Strides strides = DenseStrides(shape);
    State state;
    for (size_t axis = 0; axis < shape.Rank(); ++axis) {
      const bool is_kept = tensors.Output().shape[axis] == shape[axis];
      (is_kept ? state.kept : state.reduced).Append({shape[axis], {strides[axis]}});
    }
    state.results = state.kept.TakeInnermost();
    // Over no elements, one empty pass leaves the identity.
    state.terms = state.reduced.Steps() == 0 ? Loop<1>{0} : state.reduced.TakeInnermost();
    ExecutionData data{.kernel = state.results.strides[0] == 1 ? columns_ : rows_};
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    constexpr int64_t kGrain = 64;
    const State& state = data.State<State>();
    const int64_t results = state.results.size;
    const int64_t terms = std::max<int64_t>(state.reduced.Steps() * state.terms.size, 1);
    const int64_t width = std::min(results, RoundUp(DivideUp(kTaskCost, terms), kGrain));
    const int64_t pieces = DivideUp(results, width);
    ForEachItem(context, state.kept.Steps() * pieces, width * terms, [&](int64_t item, size_t /*worker*/) {
      const int64_t first = item % pieces * width;
      const int64_t offset = state.kept.OffsetsAt(item / pieces)[0] + first * state.results.strides[0];
      ReducePiece(state, tensors.Input(0).As<const float>() + (state.terms.size > 0 ? offset : 0),
                  std::min(width, results - first),
                  tensors.Output().As<float>() + item / pieces * results + first);
    });
  }

 private:
  /// The kernel runs the innermost kept loop and the innermost reduced one. One of the two is contiguous.
  struct State {
    LoopNest<1> kept;
    LoopNest<1> reduced;
    Loop<1> results;
    Loop<1> terms;
  };

  void ReducePiece(const State& state, const float* x, int64_t results, float* y) const {
    const int64_t passes = std::max<int64_t>(state.reduced.Steps(), 1);
    for (int64_t pass = 0; pass < passes; ++pass) {
      const bool divides = kind_.is_mean && pass == passes - 1;
      Table().reduce(
          {.op = kind_.op,
           .x = {x + state.reduced.OffsetsAt(pass)[0], state.results.strides[0], state.terms.strides[0]},
           .results = results,
           .length = state.terms.size,
           .y = y,
           .accumulate = pass > 0,
           .divisor = divides ? static_cast<float>(passes * state.terms.size) : 1});
    }
  }

  ReduceKind kind_;
  std::string rows_ = NameOf("reduce.rows");
  std::string columns_ = NameOf("reduce.columns");
};

}  // namespace

std::unique_ptr<IWorkload> CreateReduce(const Offer& offer) {
  for (const ReduceKind& kind : kReductions) {
    if (kind.name == offer.node.op) {
      return std::make_unique<Reduce>(offer.kernels, kind);
    }
  }
  return nullptr;
}

}  // namespace plait::cpu
