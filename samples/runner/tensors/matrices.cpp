#include "tensors/matrices.hpp"

#include <algorithm>
#include <numeric>

#include "errors.hpp"
#include "tensors/elements.hpp"

namespace plait::runner {
namespace {

constexpr int64_t kDefaultOrder = 256;
constexpr int64_t kDefaultBlocksInRow = 8;

/// Entries are made up in blocks, which but for BSR have one each.
struct Grid {
  Grid(const SparseLayout& layout, const Shape& shape)
      : rows(shape[0] / layout.block_height),
        columns(shape[1] / layout.block_width),
        area(layout.block_height * layout.block_width) {}

  int64_t Cells() const { return Shape{rows, columns}.Elements(); }

  int64_t rows;
  int64_t columns;
  int64_t area;
};

}  // namespace

std::vector<size_t> WholePorts(const std::vector<TensorInfo>& ports) {
  std::vector<size_t> positions;
  for (size_t port = 0; port < ports.size(); port += SparseFormatOf(ports[port].role) ? kSparseParts : 1) {
    positions.push_back(port);
  }
  return positions;
}

Shape WholeShape(const TensorInfo& port, std::span<const Tensor> tensors) {
  if (!SparseFormatOf(port.role)) {
    return tensors.front().GetShape();
  }
  const Shape& extent = tensors[kSparseParts - 1].GetShape();
  return {extent[0], extent[1], tensors.front().GetShape().Elements()};
}

Shape DeclaredShape(const SparseType& type) {
  return {type.rows.Size(), type.columns.Size(), type.entries.Size()};
}

Shape CompleteShape(const SparseType& type, Shape shape, std::optional<int64_t> order) {
  const int64_t step = std::lcm(type.layout.block_height, type.layout.block_width);
  for (const size_t axis : {0, 1}) {
    shape[axis] =
        shape[axis] != kDynamic ? shape[axis] : order.value_or((kDefaultOrder + step - 1) / step * step);
  }
  const Grid grid(type.layout, shape);
  const int64_t usual =
      type.layout.format == SparseFormat::kTwoOfFour
          ? grid.Cells() / 2
          : Shape{grid.rows, std::min(grid.columns, kDefaultBlocksInRow), grid.area}.Elements();
  const int64_t entries = shape.Rank() > 2 ? shape[2] : type.entries.Size();
  return {shape[0], shape[1], entries != kDynamic ? entries : usual};
}

SparseMatrix RandomMatrix(const SparseType& type, const Shape& shape, std::mt19937_64& engine) {
  const SparseLayout& layout = type.layout;
  const Grid grid(layout, shape);
  const int64_t blocks = shape[2] / grid.area;
  const bool is_structured = layout.format == SparseFormat::kTwoOfFour;
  if (shape[2] % grid.area != 0 || blocks > grid.Cells() || (is_structured && blocks != grid.Cells() / 2)) {
    FailInput("a {} matrix of {} by {} cannot have {} entries", ToString(layout.format), shape[0], shape[1],
              shape[2]);
  }
  SparseMatrix entries{SparseFormat::kCoo,
                       shape[0],
                       shape[1],
                       {{}, DataType::kFloat64, {shape[2]}},
                       {{}, DataType::kInt64, {shape[2]}},
                       {{}, DataType::kInt64, {shape[2]}}};
  const std::span<double> values = entries.values.As<double>();
  const std::span<int64_t> columns = entries.inner.As<int64_t>();
  const std::span<int64_t> rows = entries.outer.As<int64_t>();
  // Each block has a stretch of the cells to itself. In 2:4 that is half a group.
  for (int64_t block = 0, start = 0; block < blocks; ++block) {
    const int64_t stretch = (grid.Cells() - start) / (blocks - block);
    const int64_t cell = start + static_cast<int64_t>(engine() % stretch);
    start += stretch;
    for (int64_t inside = 0; inside < grid.area; ++inside) {
      const int64_t entry = block * grid.area + inside;
      rows[entry] = cell / grid.columns * layout.block_height + inside / layout.block_width;
      columns[entry] = cell % grid.columns * layout.block_width + inside % layout.block_width;
      values[entry] = IsFloat(type.element) ? static_cast<double>(engine() >> 40) * 0x1p-24 : 1;
    }
  }
  return ToSparse(entries.View(), layout);
}

std::vector<Tensor> PartsFor(const SparsePort& port, const SparseMatrix& matrix) {
  std::vector<TensorView> views;
  port.AddTo(views, matrix.View());
  std::vector<Tensor> parts;
  parts.reserve(views.size());
  for (const TensorView& view : views) {
    parts.push_back(parts.empty() ? CastExactly(view, port.Type().element) : CopyOf(view));
  }
  return parts;
}

}  // namespace plait::runner
