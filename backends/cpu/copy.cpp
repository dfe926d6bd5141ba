/// The copy that makes a view dense.
#include <algorithm>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

/// The positions of the tensors in a Loop.
enum Tensors { kFrom, kTo };

class StridedCopy final : public Workload {
 public:
  explicit StridedCopy(const Kernels& kernels) : Workload(kernels, "copy") {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const State state = Choose(tensors.Input(0), tensors.Output());
    ExecutionData data{.kernel = state.method == Method::kRows        ? rows_
                                 : state.method == Method::kTranspose ? transpose_
                                                                      : elements_};
    data.SetState(state);
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& state = data.State<State>();
    const int64_t bytes = ElementBytes(tensors.Output());
    if (bytes == 0) {
      return CopyToDense(tensors.Input(0), tensors.Output().data);
    }
    state.planes.ForEachPiece(context, [&](const Offsets<2>& at, int64_t rows, int64_t columns) {
      CopyPiece(state, bytes, tensors.Input(0).As<const std::byte>() + at[kFrom] * bytes,
                tensors.Output().As<std::byte>() + at[kTo] * bytes, rows, columns);
    });
  }

 private:
  enum class Method { kRows, kTranspose, kElements };

  struct State {
    Method method;
    Planes<2> planes;
  };

  static State Choose(const PlannedTensor& from, const PlannedTensor& to) {
    const auto is_contiguous = [](const Loop<2>& loop) { return loop.strides[kFrom] == 1; };
    LoopNest<2> nest = NestOver(to.shape, from, to);
    if (is_contiguous(nest.Innermost())) {
      return {Method::kRows, Planes<2>::Of(nest)};
    }
    if (ElementBytes(to) == sizeof(float) && nest.Innermost().strides[kFrom] != 0 &&
        std::any_of(nest.begin(), nest.end(), is_contiguous)) {
      const Loop<2> columns = nest.TakeInnermost();
      const Loop<2> rows = nest.Take(std::find_if(nest.begin(), nest.end(), is_contiguous));
      return {Method::kTranspose, {nest, rows, columns}};
    }
    return {Method::kElements, Planes<2>::Of(nest)};
  }

  void CopyPiece(const State& state, int64_t bytes, const std::byte* from, std::byte* to, int64_t rows,
                 int64_t columns) const {
    const Offsets<2>& down = state.planes.rows.strides;
    const int64_t across = state.planes.columns.strides[kFrom];
    switch (state.method) {
      case Method::kRows:
        return CopyChunks(rows, columns * bytes, to, down[kTo] * bytes, from, down[kFrom] * bytes);
      case Method::kTranspose:
        return Table().transpose(reinterpret_cast<const float*>(from), across,
                                 {reinterpret_cast<float*>(to), rows, columns, down[kTo]});
      case Method::kElements:
        for (int64_t row = 0; row < rows; ++row) {
          CopyChunks(columns, bytes, to + row * down[kTo] * bytes, bytes, from + row * down[kFrom] * bytes,
                     across * bytes);
        }
    }
  }

  std::string rows_ = NameOf("copy.rows");
  std::string transpose_ = NameOf("copy.transpose");
  std::string elements_ = NameOf("copy.elements");
};

}  // namespace

std::unique_ptr<IWorkload> CreateStridedCopy(const Kernels& kernels) {
  return std::make_unique<StridedCopy>(kernels);
}

}  // namespace plait::cpu
