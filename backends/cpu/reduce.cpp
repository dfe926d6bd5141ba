#include <algorithm>
#include <limits>
#include <numeric>

#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/types.hpp"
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

/// The loops around a kernel that reduces a matrix along its rows.
class Reduce : public Workload {
 public:
  explicit Reduce(const Kernels& kernels) : Workload(kernels, "reduce") {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const final {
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
           const RunContext& context) const final {
    constexpr int64_t kGrain = 64;
    const State& state = data.State<State>();
    const int64_t bytes = ElementBytes(tensors.Output().type);
    const int64_t results = state.results.size;
    const int64_t terms = std::max<int64_t>(state.reduced.Steps() * state.terms.size, 1);
    const int64_t width = std::min(results, RoundUp(DivideUp(kTaskCost, terms), kGrain));
    const int64_t pieces = DivideUp(results, width);
    ForEachItem(context, state.kept.Steps() * pieces, width * terms, [&](int64_t item, size_t /*worker*/) {
      const int64_t first = item % pieces * width;
      const int64_t offset = state.kept.OffsetsAt(item / pieces)[0] + first * state.results.strides[0];
      ReducePiece(state, tensors.Input(0).As<const std::byte>() + (state.terms.size > 0 ? offset * bytes : 0),
                  std::min(width, results - first),
                  tensors.Output().As<std::byte>() + (item / pieces * results + first) * bytes);
    });
  }

 protected:
  /// The kernel runs the innermost kept loop and the innermost reduced one. One of the two is contiguous.
  struct State {
    LoopNest<1> kept;
    LoopNest<1> reduced;
    Loop<1> results;
    Loop<1> terms;
  };

 private:
  virtual void ReducePiece(const State& state, const void* first, int64_t results, void* y) const = 0;

  std::string rows_ = NameOf("reduce.rows");
  std::string columns_ = NameOf("reduce.columns");
};

class ReduceFloats final : public Reduce {
 public:
  ReduceFloats(const Kernels& kernels, const ReduceKind& kind) : Reduce(kernels), kind_(kind) {}

 private:
  void ReducePiece(const State& state, const void* first, int64_t results, void* y) const override {
    const auto* x = static_cast<const float*>(first);
    const int64_t passes = std::max<int64_t>(state.reduced.Steps(), 1);
    for (int64_t pass = 0; pass < passes; ++pass) {
      const bool divides = kind_.is_mean && state.terms.size > 0 && pass == passes - 1;
      Table().reduce(
          {.op = kind_.op,
           .x = {x + state.reduced.OffsetsAt(pass)[0], state.results.strides[0], state.terms.strides[0]},
           .results = results,
           .length = state.terms.size,
           .y = static_cast<float*>(y),
           .accumulate = pass > 0,
           .divisor = divides ? static_cast<float>(passes * state.terms.size) : 1});
    }
  }

  ReduceKind kind_;
};

template <class T, class Function>
class ReduceIntegers final : public Reduce {
 public:
  ReduceIntegers(const Kernels& kernels, T identity) : Reduce(kernels), identity_(identity) {}

 private:
  void ReducePiece(const State& state, const void* first, int64_t results, void* y) const override {
    T* totals = static_cast<T*>(y);
    std::fill_n(totals, results, identity_);
    for (int64_t pass = 0, passes = state.reduced.Steps(); pass < passes; ++pass) {
      const T* x = static_cast<const T*>(first) + state.reduced.OffsetsAt(pass)[0];
      if (state.terms.strides[0] == 1) {
        for (int64_t result = 0; result < results; ++result) {
          const T* row = x + result * state.results.strides[0];
          totals[result] = std::reduce(row, row + state.terms.size, totals[result], Function());
        }
      } else {
        for (int64_t term = 0; term < state.terms.size; ++term) {
          std::transform(totals, totals + results, x + term * state.terms.strides[0], totals, Function());
        }
      }
    }
  }

  T identity_;
};

template <class T>
std::unique_ptr<IWorkload> CreateForIntegers(const Kernels& kernels, ReduceOp op) {
  switch (op) {
    case ReduceOp::kSum:
      return std::make_unique<ReduceIntegers<T, Plus>>(kernels, 0);
    case ReduceOp::kProduct:
      return std::make_unique<ReduceIntegers<T, Times>>(kernels, 1);
    case ReduceOp::kMax:
      return std::make_unique<ReduceIntegers<T, Greatest>>(kernels, std::numeric_limits<T>::min());
    case ReduceOp::kMin:
      break;
  }
  return std::make_unique<ReduceIntegers<T, Least>>(kernels, std::numeric_limits<T>::max());
}

}  // namespace

std::unique_ptr<IWorkload> CreateReduce(const Offer& offer) {
  const auto* kind = std::ranges::find(kReductions, offer.node.op, &ReduceKind::name);
  const DataType type = offer.node.outputs[0].element;
  if (kind == std::end(kReductions)) {
    return nullptr;
  }
  if (type == DataType::kFloat32) {
    return std::make_unique<ReduceFloats>(offer.kernels, *kind);
  }
  // The sum behind a mean of integers needs a wider type.
  return kind->is_mean ? nullptr : ForType<int64_t, int32_t, uint8_t>(type, [&]<class T>(T) {
    return CreateForIntegers<T>(offer.kernels, kind->op);
  });
}

}  // namespace plait::cpu
