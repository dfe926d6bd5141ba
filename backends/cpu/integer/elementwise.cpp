/// Conversions to and from quantised integers, and elementwise work on them.
#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/integer/quantized.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "graph/ops/fixed_point.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {
namespace {

/// A workload that takes its first inputs with any strides, piece by piece.
template <size_t kInputs>
class Elementwise : public Workload {
 public:
  using Workload::Workload;

  /// Transposed bytes are copied first, which is faster than reading them one by one.
  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& tensor) const final {
    return !IsByte(tensor.type) || HasContiguousRows(tensor) || std::ranges::count(tensor.strides, 0) > 0;
  }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const final {
    const PlannedTensor& y = tensors.Output();
    ExecutionData data{.kernel = Kernel()};
    data.SetState(State::Of([&]<size_t... kInput>(std::index_sequence<kInput...>) {
      return NestOver(y.shape, tensors.Input(kInput)..., y);
    }(std::make_index_sequence<kInputs>())));
    return data;
  }

 protected:
  struct Piece {
    std::array<AnyMatrix, kInputs> inputs;
    void* y;
    int64_t y_stride;
    int64_t rows;
    int64_t columns;
  };

  template <class Body>
  static void ForEachPiece(const WorkingMemDescriptor& tensors, const ExecutionData& data,
                           const RunContext& context, const Body& body) {
    const State& planes = data.State<State>();
    planes.ForEachPiece(context, [&](const Offsets<kInputs + 1>& at, int64_t rows, int64_t columns) {
      Piece piece{{}, AddressOf(tensors.Output(), at[kInputs]), planes.rows.strides[kInputs], rows, columns};
      for (size_t i = 0; i < kInputs; ++i) {
        piece.inputs[i] = {AddressOf(tensors.Input(i), at[i]), planes.rows.strides[i],
                           planes.columns.strides[i]};
      }
      body(piece);
    });
  }

 private:
  using State = Planes<kInputs + 1>;
};

/// Quantize or Dequantize.
class Convert final : public Elementwise<3> {
 public:
  Convert(const Kernels& kernels, bool quantizes, IntegerType type)
      : Elementwise(kernels, quantizes ? "quantize" : "dequantize"),
        convert_(quantizes ? kernels.integer->quantize : kernels.integer->dequantize),
        type_(type) {}

  bool CanOverwrite(size_t input) const override { return input == 0; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    ForEachPiece(tensors, data, context, [&](const Piece& piece) {
      const auto& [x, scale, zero_point] = piece.inputs;
      convert_({type_, x, scale, zero_point, piece.y, piece.y_stride, piece.rows, piece.columns});
    });
  }

 private:
  void (*convert_)(const Conversion& conversion);
  IntegerType type_;
};

/// QuantizedAdd or QuantizedMul.
class Pair final : public Elementwise<2> {
 public:
  Pair(const Offer& offer, bool multiplies)
      : Elementwise(offer.kernels, multiplies ? "integer_mul" : "integer_add"),
        multiplies_(multiplies),
        low_(static_cast<float>(offer.node.attributes.Float("alpha"))),
        high_(static_cast<float>(offer.node.attributes.Float("beta"))) {}

  bool CanOverwrite(size_t input) const override { return input <= PairInput::kB; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const Rounding rounding = RoundingOf(tensors.Input(PairInput::kZeroOfY), low_, high_);
    ForEachPiece(tensors, data, context, [&](const Piece& piece) {
      const auto operand = [&](size_t i) {
        return PairOperand{piece.inputs[i], ZeroPointOf(tensors.Input(PairInput::kZeroOfA + i)),
                           *tensors.Input(PairInput::kScaleOfA + i).As<const float>()};
      };
      Table().integer->pair({multiplies_, operand(0), operand(1), rounding, piece.y, piece.y_stride,
                             piece.rows, piece.columns});
    });
  }

 private:
  bool multiplies_;
  float low_;
  float high_;
};

class Lookup final : public Workload {
 public:
  explicit Lookup(const Kernels& kernels) : Workload(kernels, "lookup") {}

  bool CanOverwrite(size_t input) const override { return input == 0; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const PlannedTensor& x = tensors.Input(0);
    const PlannedTensor& table = tensors.Input(1);
    const PlannedTensor& y = tensors.Output();
    ForEachShare(context, y.shape.Elements(), 1, [&](int64_t begin, int64_t end, size_t /*worker*/) {
      const auto each = [&]<class From, class To>(From, To) {
        std::transform(x.As<const From>() + begin, x.As<const From>() + end, y.As<To>() + begin,
                       [entries = table.As<const To>()](From index) { return entries[index]; });
      };
      if (!IsByte(x.type)) {
        IsByte(y.type) ? each(uint16_t{}, uint8_t{}) : each(uint16_t{}, uint16_t{});
      } else if (!IsByte(y.type)) {
        each(uint8_t{}, uint16_t{});
      } else {
        Table().integer->look_up(x.As<const uint8_t>() + begin, table.As<const uint8_t>(), end - begin,
                                 y.As<uint8_t>() + begin);
      }
    });
  }
};

class FixedPointMul final : public Elementwise<fixed_point::MulInput::kCount> {
 public:
  explicit FixedPointMul(const Offer& offer)
      : Elementwise(offer.kernels, "fixed_point.mul"),
        limit_(offer.node.attributes.Int("limit")),
        ties_up_(offer.node.attributes.Int("ties_up") != 0) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const bool to_bytes = IsByte(tensors.Output().type);
    ForEachPiece(tensors, data, context, [&](const Piece& piece) {
      if (tensors.Input(0).type == DataType::kInt16) {
        to_bytes ? Multiply<int16_t, int8_t>(piece) : Multiply<int16_t, int16_t>(piece);
      } else {
        to_bytes ? Multiply<int32_t, int8_t>(piece) : Multiply<int32_t, int16_t>(piece);
      }
    });
  }

 private:
  /// The piece is a copy, which no store of a byte can be thought to change.
  template <class A, class Y>
  void Multiply(Piece piece) const {
    const auto bounds = fixed_point::Bounds::Of<Y>(limit_);
    const auto& [a, b, multiplier, shift, addend] = piece.inputs;
    for (int64_t row = 0; row < piece.rows; ++row) {
      Y* y = static_cast<Y*>(piece.y) + row * piece.y_stride;
      for (int64_t column = 0; column < piece.columns; ++column) {
        const int64_t sum = fixed_point::Multiply(
            At<A>(a, row, column), At<int16_t>(b, row, column),
            {At<int32_t>(multiplier, row, column), At<int32_t>(shift, row, column), ties_up_},
            At<Y>(addend, row, column));
        y[column] = static_cast<Y>(std::clamp(sum, bounds.low, bounds.high));
      }
    }
  }

  template <class T>
  static T At(const AnyMatrix& matrix, int64_t row, int64_t column) {
    const auto& [data, row_stride, column_stride] = matrix;
    return static_cast<const T*>(data)[row * row_stride + column * column_stride];
  }

  int64_t limit_;
  bool ties_up_;
};

class FixedPointNorm final : public Workload {
 public:
  explicit FixedPointNorm(const Offer& offer)
      : Workload(offer.kernels, "fixed_point.norm"),
        fallback_variance_(offer.node.attributes.Int("fallback_variance")) {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const Shape& shape = tensors.Output().shape;
    ForEachItem(context, shape[0], shape[1], [&](int64_t row, size_t /*worker*/) {
      fixed_point::NormalizeRow(tensors, row, fallback_variance_);
    });
  }

 private:
  int64_t fallback_variance_;
};

class DynamicQuantize final : public Workload {
 public:
  explicit DynamicQuantize(const Offer& offer)
      : Workload(offer.kernels, "quantize.dynamic"),
        is_symmetric_(offer.node.attributes.Int("symmetric") != 0) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    const int64_t slices = tensors.Output(kScale).shape.Elements();
    const int64_t length = tensors.Output().shape.Elements() / slices;
    if (slices == 1) {
      Measure(tensors, 0, 1, length);
      return ForEachShare(context, length, 1, [&](int64_t begin, int64_t end, size_t /*worker*/) {
        Quantize(tensors, 0, 1, begin, end - begin);
      });
    }
    // One short slice at a time would wait on each step of finding its scale.
    const int64_t band = std::clamp<int64_t>(kCachedElements / std::max<int64_t>(length, 1), 1, kMostSlices);
    ForEachShare(context, slices, length, [&](int64_t begin, int64_t end, size_t /*worker*/) {
      for (int64_t first = begin; first < end; first += band) {
        const int64_t count = std::min(band, end - first);
        Measure(tensors, first, count, length);
        Quantize(tensors, first, count, first * length, length);
      }
    });
  }

 private:
  enum Output : size_t { kScale = 1, kZeroPoint };
  static constexpr int64_t kMostSlices = 32;
  static constexpr int64_t kCachedElements = 4096;

  void Measure(const WorkingMemDescriptor& tensors, int64_t first, int64_t count, int64_t length) const {
    std::array<float, kMostSlices> lows;
    std::array<float, kMostSlices> highs;
    if (length > 0) {
      const Matrix x{tensors.Input(0).As<const float>() + first * length, length, 1};
      Table().reduce({ReduceOp::kMin, x, count, length, lows.data(), /*accumulate=*/false, 1});
      Table().reduce({ReduceOp::kMax, x, count, length, highs.data(), /*accumulate=*/false, 1});
    }
    for (int64_t slice = 0; slice < count; ++slice) {
      // A NaN in x makes both ends NaN.
      const float low = length > 0 ? std::min(lows[slice], 0.F) : 0;
      const float high = length > 0 ? std::max(highs[slice], 0.F) : 0;
      const float step = is_symmetric_ ? std::max(high, -low) / INT8_MAX : (high - low) / UINT8_MAX;
      const float scale = tensors.Output(kScale).As<float>()[first + slice] = low == high ? 1 : step;
      const float steps = is_symmetric_ ? -INT8_MIN : -low / scale;
      tensors.Output(kZeroPoint).As<uint8_t>()[first + slice] =
          std::isnan(steps) ? 0 : static_cast<uint8_t>(std::nearbyint(std::min<float>(steps, UINT8_MAX)));
    }
  }

  /// `length` elements for each of `count` slices, from the element `begin` on.
  void Quantize(const WorkingMemDescriptor& tensors, int64_t first, int64_t count, int64_t begin,
                int64_t length) const {
    if (length > 0) {
      Table().integer->quantize({.type = IntegerType::kUInt8,
                                 .x = {AddressOf(tensors.Input(0), begin), length, 1},
                                 .scale = {AddressOf(tensors.Output(kScale), first), 1, 0},
                                 .zero_point = {AddressOf(tensors.Output(kZeroPoint), first), 1, 0},
                                 .y = AddressOf(tensors.Output(), begin),
                                 .y_stride = length,
                                 .rows = count,
                                 .columns = length});
    }
  }

  bool is_symmetric_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateIntegerElementwise(const Offer& offer) {
  const std::string_view op = offer.node.op;
  if (op == "Quantize" || op == "Dequantize") {
    const std::optional<IntegerType> type = FindIntegerType(offer.node.inputs.back().type->element);
    return type ? std::make_unique<Convert>(offer.kernels, op == "Quantize", *type) : nullptr;
  }
  if (op == "QuantizedAdd" || op == "QuantizedMul") {
    return std::make_unique<Pair>(offer, op == "QuantizedMul");
  }
  if (op == "Lookup") {
    return std::make_unique<Lookup>(offer.kernels);
  }
  if (op == "FixedPointMul") {
    return std::make_unique<FixedPointMul>(offer);
  }
  if (op == "FixedPointNorm") {
    return std::make_unique<FixedPointNorm>(offer);
  }
  return op == "DynamicQuantize" ? std::make_unique<DynamicQuantize>(offer) : nullptr;
}

}  // namespace plait::cpu
