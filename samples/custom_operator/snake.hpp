// A custom operator: the activation x + sin(alpha x)^2 / alpha of some vocoders.
#pragma once

#include <cmath>

#include <plait/custom_operator.hpp>

namespace snake {

inline float AlphaOf(const plait::NodeInfo& node) {
  return static_cast<float>(node.attributes.Float("alpha"));
}

inline std::vector<plait::ValueType> Infer(const plait::Attributes& attributes,
                                           std::span<const plait::Operand> inputs) {
  if (inputs[0].type->element != plait::DataType::kFloat32 || attributes.Float("alpha") == 0) {
    throw plait::Error(plait::ErrorCode::kUnsupported, "it takes f32, and an alpha other than 0");
  }
  return {*inputs[0].type};
}

class OnCpu final : public plait::IWorkload {
 public:
  explicit OnCpu(float alpha) : alpha_(alpha) {}

  std::string_view Kernel() const override { return "snake"; }
  void Run(const plait::WorkingMemDescriptor& tensors, const plait::ExecutionData& /*data*/,
           const plait::RunContext& /*context*/) const override {
    const auto* x = tensors.Input(0).As<const float>();
    std::transform(x, x + tensors.Input(0).shape.Elements(), tensors.Output().As<float>(), [&](float value) {
      const float sine = std::sin(alpha_ * value);
      return value + sine * sine / alpha_;
    });
  }

 private:
  float alpha_;
};

inline plait::PtxKernel OnCuda(const std::string& ptx, float alpha) {
  struct Params {
    float* y;
    const float* x;
    int64_t count;
    float alpha;
  };
  constexpr int kThreads = 256;
  const auto launch = [alpha](const plait::WorkingMemDescriptor& tensors) {
    const int64_t count = tensors.Output().shape.Elements();
    return plait::PtxLaunch::Of(
        (count + kThreads - 1) / kThreads,
        Params{tensors.Output().As<float>(), tensors.Input(0).As<float>(), count, alpha});
  };
  return {.ptx = ptx, .entry = "snake", .threads = kThreads, .launch = launch};
}

// Without the PTX of snake.cu, it has a kernel for the CPU alone.
inline std::shared_ptr<const plait::CustomOperator> Create(const std::string& ptx = {}) {
  auto op = std::make_shared<plait::CustomOperator>();
  op->name = "com.example.Snake";
  op->attributes = {{"alpha", 1.0}};
  op->infer = Infer;
  op->cpu = [](const plait::NodeInfo& node, plait::ILoadContext& /*context*/) {
    return std::make_unique<OnCpu>(AlphaOf(node));
  };
  if (!ptx.empty()) {
    op->cuda = [ptx](const plait::NodeInfo& node) { return OnCuda(ptx, AlphaOf(node)); };
  }
  return op;
}

}  // namespace snake
