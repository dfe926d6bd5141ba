#include "tensors/quantization.hpp"

#include <algorithm>
#include <cmath>

#include "tensors/elements.hpp"
#include "text/format.hpp"

namespace plait::runner {
namespace {

/// The parameters of each element of a tensor.
class Parameters {
 public:
  Parameters(const Quantization& quantization, const Shape& shape) : quantization_(quantization) {
    const auto axis = static_cast<size_t>(quantization.axis);
    if (quantization.scales.size() == 1) {
      return;
    }
    if (axis >= shape.Rank() || shape[axis] != std::ssize(quantization.scales)) {
      FailInput("the model gives {}, which do not fit the shape {}", QuantizationText(quantization),
                ToString(shape));
    }
    run_ = Shape(std::span(shape.begin() + axis + 1, shape.end())).Elements();
  }

  float Scale(size_t index) const { return quantization_.scales[Position(index)]; }
  double ZeroPoint(size_t index) const {
    return static_cast<double>(quantization_.zero_points[Position(index)]);
  }

 private:
  size_t Position(size_t index) const { return index / run_ % quantization_.scales.size(); }

  const Quantization& quantization_;
  size_t run_ = 1;
};

}  // namespace

std::pair<double, double> RangeOf(DataType type) {
  const double count = std::ldexp(1, static_cast<int>(BitsOf(type)));
  const double low = ToString(type).starts_with('u') ? 0 : -count / 2;
  return {low, low + count - 1};
}

std::string QuantizationText(const Quantization& quantization) {
  return quantization.scales.size() == 1
             ? Format("scale {:g}, zero point {}", quantization.scales[0], quantization.zero_points[0])
             : Format("{} scales along axis {}", quantization.scales.size(), quantization.axis);
}

Tensor Quantize(std::span<const double> reals, const Shape& shape, const TensorInfo& port,
                const Notify& notify) {
  const Parameters parameters(port.quantization.value(), shape);
  const auto [low, high] = RangeOf(port.type.element);
  std::vector<double> integers(reals.size());
  size_t outside = 0;
  for (size_t i = 0; i < reals.size(); ++i) {
    if (std::isnan(reals[i])) {
      FailInput("the value at position {} is NaN, which no integer stands for", i);
    }
    const double nearest =
        std::nearbyint(static_cast<float>(reals[i]) / parameters.Scale(i)) + parameters.ZeroPoint(i);
    // A range such as -1 to 1 commonly misses one end by a step.
    outside += nearest < low - 1 || nearest > high + 1 ? 1 : 0;
    integers[i] = std::clamp(nearest, low, high);
  }
  notify("quantised with " + QuantizationText(*port.quantization));
  if (outside > 0) {
    notify(Format("{} of {} values lie outside what the input can hold, and were clipped", outside,
                  reals.size()));
  }
  return Cast(TensorView::Of(port.name, shape, integers), port.type.element);
}

Tensor Dequantize(const Tensor& tensor, const TensorInfo& port) {
  if (!port.quantization) {
    return Cast(tensor.View(), tensor.Type());
  }
  const Parameters parameters(*port.quantization, tensor.GetShape());
  const std::vector<double> integers = ToDoubles(tensor.View());
  Tensor result(tensor.Name(), DataType::kFloat32, tensor.GetShape());
  const std::span<float> reals = result.As<float>();
  for (size_t i = 0; i < reals.size(); ++i) {
    reals[i] = static_cast<float>(integers[i] - parameters.ZeroPoint(i)) * parameters.Scale(i);
  }
  return result;
}

}  // namespace plait::runner
