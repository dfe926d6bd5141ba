// A sparse tensor is a tree with a level for each of its axes, and then for each axis of its blocks. A node
// of a dense level has every child, and one of a CSR level those that are listed. The leaves are the values.
#include "formats/tflite/sparse.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/element.hpp"

namespace plait::tflite {
namespace {

using List = std::vector<int64_t>;

struct Level {
  int64_t size = 0;
  int64_t stride = 0;  ///< In the dense tensor.
  bool is_dense = true;
  List segments;  ///< Where the children of each node start in `indices`, and then where the last end.
  List indices;
};

List ReadList(schema::IndexList type, const void* list) {
  switch (list != nullptr ? type : schema::IndexList::NONE) {
    case schema::IndexList::Int32List:
      return ListOf(static_cast<const schema::Int32List*>(list)->values());
    case schema::IndexList::Uint16List:
      return ListOf(static_cast<const schema::Uint16List*>(list)->values());
    case schema::IndexList::Uint8List:
      return ListOf(static_cast<const schema::Uint8List*>(list)->values());
    default:
      Fail(kMalformed, "a sparse level lacks its segments or its indices");
  }
}

/// The levels with their sizes and strides.
std::vector<Level> LayOut(const schema::Sparsity& sparsity, const Shape& shape) {
  const List order = ListOf(sparsity.traversal_order());
  const List block_map = ListOf(sparsity.block_map());
  const auto rank = static_cast<int64_t>(shape.Rank());
  List axes(rank + std::min(std::ssize(block_map), rank));
  std::iota(axes.begin(), axes.end(), 0);
  if (std::ssize(block_map) > rank || CountOf(sparsity.levels()) != std::ssize(axes) ||
      !std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    Fail(kMalformed, "its sparse levels must take each of its {} axes, and of the {} of a block, once", rank,
         block_map.size());
  }
  std::vector<Level> levels(order.size());
  const auto place_of = [&](int64_t axis) { return std::ranges::find(order, axis) - order.begin(); };
  int64_t stride = 1;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    levels[place_of(axis)] = {.size = shape[axis], .stride = stride};
    stride = CheckedMultiply(stride, shape[axis]);
  }
  for (int64_t inner = 0; inner < std::ssize(block_map); ++inner) {
    const int64_t axis = block_map[inner];
    const int64_t size = At(sparsity.levels(), place_of(rank + inner), "level").dense_size();
    if (axis < 0 || axis >= rank || std::ranges::count(block_map, axis) > 1 || size < 1 ||
        shape[axis] % size != 0) {
      Fail(kMalformed, "its shape {} has no sparse blocks of {} along axis {}", ToString(shape), size, axis);
    }
    Level& outer = levels[place_of(axis)];
    levels[place_of(rank + inner)] = {.size = size, .stride = outer.stride};
    outer.size /= size;
    outer.stride *= size;
  }
  return levels;
}

/// A row is the children of one parent. The first and the last offset are known to be right.
void CheckRows(const Level& level) {
  const List& offsets = level.segments;
  if (const auto fall = std::ranges::adjacent_find(offsets, std::greater()); fall != offsets.end()) {
    Fail(kMalformed, "the segments of a sparse level must rise, but row {} goes from {} to {}",
         fall - offsets.begin(), fall[0], fall[1]);
  }
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    for (int64_t child = offsets[row]; child < offsets[row + 1]; ++child) {
      if (const int64_t index = level.indices[child]; index < 0 || index >= level.size) {
        Fail(kMalformed, "in row {}, the sparse index {} is out of range for an axis of size {}", row, index,
             level.size);
      }
    }
  }
}

/// Fills in a level that has this many parents, and returns the number of its own nodes.
int64_t ReadLevel(const schema::SparseLevel& stored, int64_t parents, Level& level) {
  if (stored.format() == schema::LevelFormat::DENSE) {
    if (stored.dense_size() != level.size) {
      Fail(kMalformed, "a dense level has the size {}, and its axis {}", stored.dense_size(), level.size);
    }
    return CheckedMultiply(parents, level.size);
  }
  if (stored.format() != schema::LevelFormat::CSR) {
    Fail(kUnsupported, "the sparse format {} is not supported", static_cast<int>(stored.format()));
  }
  level.is_dense = false;
  level.segments = ReadList(stored.segments_type(), stored.segments());
  level.indices = ReadList(stored.indices_type(), stored.indices());
  if (std::ssize(level.segments) - 1 != parents || level.segments.front() != 0 ||
      level.segments.back() != std::ssize(level.indices)) {
    Fail(kMalformed, "a sparse level must have {} segments, which rise from 0 to its {} indices", parents,
         level.indices.size());
  }
  CheckRows(level);
  return std::ssize(level.indices);
}

/// Calls `put` with the position of each leaf under `node` among the values, and in the dense tensor.
template <class Put>
void Walk(std::span<const Level> levels, int64_t node, int64_t offset, const Put& put) {
  if (levels.empty()) {
    return put(node, offset);
  }
  const Level& level = levels.front();
  const int64_t first = level.is_dense ? node * level.size : level.segments[node];
  const int64_t end = level.is_dense ? first + level.size : level.segments[node + 1];
  for (int64_t child = first; child < end; ++child) {
    const int64_t index = level.is_dense ? child - first : level.indices[child];
    Walk(levels.subspan(1), child, offset + index * level.stride, put);
  }
}

}  // namespace

std::shared_ptr<const std::byte> Densify(const schema::Sparsity& sparsity, DataType type, const Shape& shape,
                                         std::span<const std::byte> values, const ByteSource& allocate) {
  // Far beyond any pruning. Without a bound, a few bytes could ask for all the memory there is.
  constexpr size_t kMostGrowth = 1024;
  constexpr size_t kAlwaysAllowed = size_t{16} << 20;
  const size_t size = ByteSize(type, shape);
  if (size > std::max(kAlwaysAllowed, values.size() * kMostGrowth)) {
    Fail(kUnsupported, "{}{} is over {} times the size of its {} bytes of sparse values", ToString(type),
         ToString(shape), kMostGrowth, values.size());
  }
  std::vector<Level> levels = LayOut(sparsity, shape);
  int64_t count = 1;
  for (int64_t place = 0; place < std::ssize(levels); ++place) {
    count = ReadLevel(At(sparsity.levels(), place, "level"), count, levels[place]);
  }
  if (values.size() != ByteSize(type, {count})) {
    Fail(kMalformed, "its {} sparse values take {} bytes, and its buffer has {}", count,
         ByteSize(type, {count}), values.size());
  }
  const std::shared_ptr<std::byte> dense = allocate(size);
  const size_t width = BitsOf(type) / 8;
  if (count > 0) {
    Walk(levels, 0, 0, [&](int64_t from, int64_t to) {
      if (width == 0) {
        StoreInt(type, dense.get(), to, LoadInt(type, values.data(), from));
      } else {
        std::memcpy(dense.get() + to * width, values.data() + from * width, width);
      }
    });
  }
  return dense;
}

}  // namespace plait::tflite
