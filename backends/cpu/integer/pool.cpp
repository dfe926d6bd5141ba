/// Pools and means of quantised tensors.
#include <algorithm>

#include "backends/cpu/integer/taps.hpp"
#include "backends/cpu/window.hpp"
#include "core/element.hpp"
#include "core/strides.hpp"
#include "graph/ops/integer.hpp"

namespace plait::cpu {
namespace {

class Pool : public Workload {
 public:
  Pool(const Offer& offer, std::string_view family)
      : Workload(offer.kernels, family), attributes_(offer.node.attributes) {}

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const final {
    const WindowSpans spans(PoolWindow(attributes_, tensors.Input(0).shape), tensors);
    ExecutionData data{.kernel = Kernel(), .scratch_bytes = spans.ScratchBytes(workers)};
    data.SetState(spans);
    return data;
  }

 private:
  Attributes attributes_;
};

class MaxPool final : public Pool {
 public:
  explicit MaxPool(const Offer& offer) : Pool(offer, "integer_pool.max") {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const PlannedTensor& x = tensors.Input(0);
    const int32_t lowest = x.type == DataType::kUInt8 ? 0 : -(1 << (BitsOf(x.type) - 1));
    data.State<WindowSpans>().ForEach(
        x, lowest, data.scratch, context, [&](const IntegerWindows& windows, void* /*spare*/) {
          Table().integer->max_pool(windows,
                                    AddressOf(tensors.Output(), windows.first_pixel * windows.channels));
        });
  }
};

class AveragePool final : public Pool {
 public:
  explicit AveragePool(const Offer& offer)
      : Pool(offer, "integer_pool.average"),
        counts_padding_(offer.node.attributes.Int("count_include_pad") != 0),
        divides_(offer.node.attributes.Int("divide") != 0) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const WindowSpans& spans = data.State<WindowSpans>();
    const Rescaling rescaling = RescalingOf(tensors);
    spans.ForEach(tensors.Input(0), rescaling.x_zero_point, data.scratch, context,
                  [&](const IntegerWindows& windows, void* spare) {
                    auto* divisors = static_cast<double*>(spare);
                    for (int64_t i = 0; i < windows.pixels; ++i) {
                      divisors[i] = divides_ ? DivisorOf(spans.Geometry(), windows.first_pixel + i) : 1;
                    }
                    Table().integer->average_pool(
                        windows, divisors, rescaling,
                        AddressOf(tensors.Output(), windows.first_pixel * windows.channels));
                  });
  }

 private:
  double DivisorOf(const Window& window, int64_t pixel) const {
    int64_t count = 1;
    for (size_t i = kMaxSpatialRank; i-- > 0; pixel /= window[i].output) {
      const WindowAxis& axis = window[i];
      const int64_t low = counts_padding_ ? -axis.pad_begin : 0;
      const int64_t high = axis.input + (counts_padding_ ? axis.pad_end : 0);
      count *= TapsWithin(SlidingAxisOf(axis), pixel % axis.output, low, high).count;
    }
    return static_cast<double>(std::max<int64_t>(count, 1));
  }

  bool counts_padding_;
  bool divides_;
};

/// Over the axes from `begin` to before `end`.
class Mean final : public Workload {
 public:
  Mean(const Kernels& kernels, size_t begin, size_t end)
      : Workload(kernels, "integer_mean"), begin_(begin), end_(end) {}

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
           const RunContext& context) const override {
    constexpr int64_t kBand = 256;
    const PlannedTensor& x = tensors.Input(0);
    const int64_t rows = SizeOfAxes(x.shape, begin_, end_);
    const int64_t columns = SizeOfAxes(x.shape, end_, x.shape.Rank());
    const int64_t bands = DivideUp(columns, kBand);
    const Rescaling rescaling = RescalingOf(tensors);
    ForEachItem(context, SizeOfAxes(x.shape, 0, begin_) * bands, rows * std::min(columns, kBand),
                [&](int64_t item, size_t /*worker*/) {
                  const int64_t first = item / bands * columns;
                  const int64_t column = item % bands * kBand;
                  Table().integer->mean(AddressOf(x, rows > 0 ? first * rows + column : 0), rows, columns,
                                        std::min(kBand, columns - column), rescaling,
                                        AddressOf(tensors.Output(), first + column));
                });
  }

 private:
  size_t begin_;
  size_t end_;
};

/// Null unless the axes are known, and are neighbours.
std::unique_ptr<IWorkload> CreateMean(const Offer& offer) {
  const std::optional<Dims>& dims = offer.node.inputs[0].type->dims;
  if (!dims || !offer.node.HasInput(1)) {
    return dims ? std::make_unique<Mean>(offer.kernels, 0, dims->size()) : nullptr;
  }
  const Operand& listed = offer.node.inputs[1];
  if (listed.constant == nullptr) {
    return nullptr;
  }
  std::vector<size_t> axes(listed.type->StaticShape().value().Elements());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] =
        FromFront(LoadInt(listed.type->element, listed.constant, static_cast<int64_t>(i)), dims->size());
  }
  const size_t begin = axes.empty() ? 0 : std::ranges::min(axes);
  const bool are_neighbours = axes.empty() || std::ranges::max(axes) < begin + axes.size();
  return are_neighbours ? std::make_unique<Mean>(offer.kernels, begin, begin + axes.size()) : nullptr;
}

}  // namespace

std::unique_ptr<IWorkload> CreateIntegerPool(const Offer& offer) {
  const std::string_view op = offer.node.op;
  if (op == "MaxPool" && IsQuantizedActivation(offer.node.outputs[0].element)) {
    return std::make_unique<MaxPool>(offer);
  }
  if (op == "QuantizedAveragePool") {
    return std::make_unique<AveragePool>(offer);
  }
  return op == "QuantizedMean" ? CreateMean(offer) : nullptr;
}

}  // namespace plait::cpu
