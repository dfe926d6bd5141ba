/// The copy that makes a view dense.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "core/strides.hpp"

namespace plait::cpu {
namespace {

/// The positions of the tensors in a Loop.
enum Tensors { kFrom, kTo };

/// to[row, column] = from[column, row], in squares that every processor's vectors can turn.
void TransposeBytes(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                    int64_t rows, int64_t columns) {
  constexpr int64_t kSide = 16;
  using Line = uint8_t __attribute__((vector_size(kSide)));
  if (rows < kSide || columns < kSide) {
    // Along the longer side.
    for (int64_t i = 0; i < std::min(rows, columns); ++i) {
      rows < columns ? CopyChunks(columns, 1, to + i * to_stride, 1, from + i, from_stride)
                     : CopyChunks(rows, 1, to + i, to_stride, from + i * from_stride, 1);
    }
    return;
  }
  const auto turn = [&](int64_t row, int64_t column) {
    std::array<Line, kSide> lines;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; ++i) {
      std::memcpy(&lines[i], from + (column + i) * from_stride + row, kSide);
    }
    // Each round of interleaving moves one bit of the position from the line to the lane.
#pragma GCC unroll 4
    for (int round = 0; round < 4; ++round) {
      const std::array<Line, kSide> before = lines;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kSide / 2; ++i) {
        const Line a = before[i];
        const Line b = before[i + kSide / 2];
        lines[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        lines[2 * i + 1] =
            __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
      }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; ++i) {
      std::memcpy(to + (row + i) * to_stride + column, &lines[i], kSide);
    }
  };
  // The last squares overlap those before them.
  for (int64_t row = 0; row < rows; row += kSide) {
    for (int64_t column = 0; column < columns; column += kSide) {
      turn(std::min(row, rows - kSide), std::min(column, columns - kSide));
    }
  }
}

constexpr int64_t kShortRow = 8;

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
    const int64_t bytes = ElementBytes(tensors.Output().type);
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
    if ((ElementBytes(to.type) == 1 || ElementBytes(to.type) == sizeof(float)) &&
        nest.Innermost().strides[kFrom] != 0 && std::any_of(nest.begin(), nest.end(), is_contiguous)) {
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
        if (bytes == 1) {
          return TransposeBytes(from, across, to, down[kTo], rows, columns);
        }
        return Table().transpose(reinterpret_cast<const float*>(from), across,
                                 {reinterpret_cast<float*>(to), rows, columns, down[kTo]});
      case Method::kElements:
        // Rows as short as those of a repeated channel would each cost more to start than to copy.
        if (columns <= kShortRow && rows > columns) {
          for (int64_t column = 0; column < columns; ++column) {
            CopyChunks(rows, bytes, to + column * bytes, down[kTo] * bytes, from + column * across * bytes,
                       down[kFrom] * bytes);
          }
          return;
        }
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
