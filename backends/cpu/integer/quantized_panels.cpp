#include "backends/cpu/integer/quantized_panels.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "graph/ops/weight_only.hpp"

namespace plait::cpu {
namespace {

constexpr size_t kWeights = 1;
constexpr int64_t kWordBits = 32;

/// A constant, seen as a matrix with the columns of B.
struct Source {
  const void* data;
  DataType type;
  int64_t row_stride;
  int64_t column_stride;

  int64_t OffsetOf(int64_t row, int64_t column) const { return row * row_stride + column * column_stride; }

  /// Signed integers are moved up by half their range. So are their zero points, which leaves each
  /// difference.
  template <int64_t Bits>
  uint32_t UnsignedAt(int64_t offset) const {
    const uint32_t byte = static_cast<const uint8_t*>(data)[Bits == 4 ? offset >> 1 : offset];
    const uint32_t field = Bits == 4 ? byte >> (offset & 1) * Bits & 0xfU : byte;
    return IsUnsigned(type) ? field : field ^ 1U << (Bits - 1);
  }
};

/// A scale or a zero point, stretched to all groups and columns.
Source ParameterOf(const Operand& operand) {
  const Shape shape = operand.type->StaticShape().value();
  return {operand.constant, operand.type->element, shape[0] > 1 ? shape[1] : 0, shape[1] > 1 ? 1 : 0};
}

/// Whether all the elements of a constant are one integer.
bool IsUniform(const Operand& operand) {
  const int64_t count = operand.type->StaticShape().value().Elements();
  const auto at = [&](int64_t index) { return LoadInt(operand.type->element, operand.constant, index); };
  int64_t index = 1;
  while (index < count && at(index) == at(0)) {
    ++index;
  }
  return index == count;
}

class Packer {
 public:
  Packer(const Offer& offer, int64_t columns) : offer_(offer), columns_(columns) {}

  /// The rows of words for `depth` steps, in groups that each start one.
  static int64_t WordRows(int64_t depth, int64_t group, int64_t bits) {
    const int64_t steps = kWordBits / bits;
    return depth / group * DivideUp(group, steps) + DivideUp(depth % group, steps);
  }

  const uint32_t* Words(const Source& source, int64_t depth, int64_t group) const {
    const auto bits = static_cast<int64_t>(BitsOf(source.type));
    const int64_t rows = WordRows(depth, group, bits);
    return Keep<uint32_t>(source, Format("{}/{}", depth, group), rows, [&](uint32_t* words) {
      int64_t row = 0;
      for (int64_t first = 0; first < depth; ++row) {
        const int64_t steps = std::min({kWordBits / bits, group - first % group, depth - first});
        if (bits == 4) {
          FillRow(words, row, rows, [&](int64_t column) { return WordOf<4>(source, first, steps, column); });
        } else {
          FillRow(words, row, rows, [&](int64_t column) { return WordOf<8>(source, first, steps, column); });
        }
        first += steps;
      }
    });
  }

  const float* Floats(const Source& source, int64_t rows) const {
    return Keep<float>(source, "", rows, [&](float* floats) {
      for (int64_t row = 0; row < rows; ++row) {
        FillRow(floats, row, rows, [&](int64_t column) {
          return static_cast<const float*>(source.data)[source.OffsetOf(row, column)];
        });
      }
    });
  }

 private:
  template <int64_t Bits>
  static uint32_t WordOf(const Source& source, int64_t first, int64_t steps, int64_t column) {
    uint32_t word = 0;
    for (int64_t step = 0; step < steps; ++step) {
      word |= source.UnsignedAt<Bits>(source.OffsetOf(first + step, column)) << step * Bits;
    }
    return word;
  }

  /// Sets one of the `rows` of every panel.
  template <class T, class Element>
  void FillRow(T* panels, int64_t row, int64_t rows, const Element& element) const {
    const Kernels& kernels = offer_.kernels;
    for (int64_t first = 0; first < columns_; first += kernels.panel_width) {
      const int64_t count = std::min(kernels.panel_width, columns_ - first);
      T* to = panels + first * rows + row * RoundUp(count, kernels.vector_width);
      for (int64_t column = 0; column < count; ++column) {
        to[column] = element(first + column);
      }
    }
  }

  template <class T, class Fill>
  const T* Keep(const Source& source, std::string_view depth, int64_t rows, const Fill& fill) const {
    const std::string form =
        Format("quantized.{} {} {} {}x{} {},{}", offer_.kernels.isa, ToString(source.type), depth, rows,
               columns_, source.row_stride, source.column_stride);
    const size_t bytes = ByteSize(DataType::kUInt32, {rows, RoundUp(columns_, offer_.kernels.vector_width)});
    return static_cast<const T*>(
        offer_.context.Pack(source.data, form, bytes, [&](void* packed) { fill(static_cast<T*>(packed)); }));
  }

  const Offer& offer_;
  int64_t columns_;
};

}  // namespace

bool IsQuantizedInput(size_t input) {
  return input == kWeights || input == kWeightScaleInput || input == kWeightZeroPointInput;
}

std::optional<QuantizedPanels> PackQuantized(const Offer& offer) {
  const Operand& weights = offer.node.inputs[kWeights];
  const Operand& scale = offer.node.inputs[kWeightScaleInput];
  const Operand& zero_point = offer.node.inputs[kWeightZeroPointInput];
  if (weights.constant == nullptr || scale.constant == nullptr || zero_point.constant == nullptr) {
    return std::nullopt;
  }
  const Shape shape = weights.type->StaticShape().value();
  if (shape.Elements() == 0) {
    return std::nullopt;
  }
  // The weights of a convolution are B transposed.
  const bool is_matrix = offer.node.op == "WeightOnlyMatMul";
  const int64_t columns = shape[is_matrix ? 1 : 0];
  const int64_t depth = shape.Elements() / columns;
  const int64_t block = is_matrix ? offer.node.attributes.Int("block") : 0;
  const int64_t group = block > 0 ? std::min(block, depth) : depth;
  const int64_t groups = DivideUp(depth, group);
  const DataType type = weights.type->element;
  const auto bits = static_cast<int32_t>(BitsOf(type));

  const Packer packer(offer, columns);
  const Source source{weights.constant, type, is_matrix ? columns : 1, is_matrix ? 1 : depth};
  const int64_t lowest = IsUnsigned(type) ? 0 : -(int64_t{1} << (bits - 1));
  return QuantizedPanels{
      .words = packer.Words(source, depth, group),
      .scales = packer.Floats(ParameterOf(scale), groups),
      .zero_points = IsUniform(zero_point) ? nullptr : packer.Words(ParameterOf(zero_point), groups, groups),
      .zero_point = static_cast<int32_t>(LoadInt(type, zero_point.constant, 0) - lowest),
      .bits = bits,
      .depth = depth,
      .columns = columns,
      .group = group,
      .word_rows = Packer::WordRows(depth, group, bits),
      .groups = groups,
      .zero_point_rows = Packer::WordRows(groups, groups, bits)};
}

}  // namespace plait::cpu
