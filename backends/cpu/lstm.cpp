#include <algorithm>

#include "backends/cpu/gemm.hpp"

namespace plait::cpu {
namespace {

enum Inputs { kX, kW, kR, kBias, kFirstH, kFirstC };
enum Outputs { kEveryH, kLastH, kLastC };

constexpr int64_t kGates = 4;
/// The inputs of several steps are multiplied together, up to this many rows, so that W is read less often.
constexpr int64_t kInputRows = 24;

/// Copies an initial state, which is zero if it was left out.
void Initialize(const float* given, int64_t size, float* state) {
  if (given != nullptr) {
    std::copy_n(given, size, state);
  } else {
    std::fill_n(state, size, 0.0F);
  }
}

class Lstm final : public Workload {
 public:
  explicit Lstm(const Offer& offer)
      : Workload(offer.kernels, "lstm"),
        packed_w_(PackWeights(offer, kW)),
        packed_r_(PackWeights(offer, kR)) {}

  bool OwnsInput(size_t input) const override { return Packed(input) != nullptr; }

  /// The scratch holds the gates, and then room to pack weights that are not constant.
  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t workers) const override {
    const size_t packing =
        std::max(GemmOf(tensors, kW, 1).ScratchBytes(workers), GemmOf(tensors, kR, 1).ScratchBytes(workers));
    return {.kernel = Kernel(), .scratch_bytes = GateBytes(tensors) + packing};
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const Shape& x = tensors.Input(kX).shape;
    const int64_t batch = x[1];
    const int64_t hidden = tensors.Input(kR).shape[1];
    const int64_t width = kGates * hidden;
    const int64_t steps_at_once = std::max<int64_t>(kInputRows / batch, 1);
    float* last_h = tensors.Output(kLastH).As<float>();
    float* c = tensors.Output(kLastC).As<float>();
    Initialize(OptionalInput(tensors, kFirstH), batch * hidden, last_h);
    Initialize(OptionalInput(tensors, kFirstC), batch * hidden, c);

    const Call call{tensors, data, context};
    for (int64_t step = 0; step < x[0]; ++step) {
      float* gates = static_cast<float*>(data.scratch) + step % steps_at_once * batch * width;
      if (step % steps_at_once == 0) {
        Multiply(call, tensors.Input(kX).As<const float>() + step * batch * x[2],
                 std::min(steps_at_once, x[0] - step) * batch, kW, {.bias = OptionalInput(tensors, kBias)},
                 gates);
      }
      Multiply(call, last_h, batch, kR, {.residual = {gates, width, 1}}, gates);
      ForEachItem(context, batch, width, [&](int64_t row, size_t /*worker*/) {
        Table().lstm_cell(gates + row * width, hidden, c + row * hidden, last_h + row * hidden);
      });
      std::copy_n(last_h, batch * hidden, tensors.Output(kEveryH).As<float>() + step * batch * hidden);
    }
  }

 private:
  struct Call {
    const WorkingMemDescriptor& tensors;
    const ExecutionData& data;
    const RunContext& context;
  };

  static const float* PackWeights(const Offer& offer, size_t input) {
    const Operand& weights = offer.node.inputs[input];
    if (weights.constant == nullptr) {
      return nullptr;
    }
    const Shape shape = weights.type->StaticShape().value();
    return PackConstant(offer, {static_cast<const float*>(weights.constant), 1, shape[1]}, 1, shape[1],
                        shape[0]);
  }

  static size_t GateBytes(const WorkingMemDescriptor& tensors) {
    const Shape& x = tensors.Input(kX).shape;
    const int64_t rows = std::min(x[0] * x[1], std::max(x[1], kInputRows));
    return RoundUp(ByteSize(DataType::kFloat32, {rows, tensors.Input(kW).shape[0]}), kMemoryAlignment);
  }

  const float* Packed(size_t input) const {
    return input == kW ? packed_w_ : input == kR ? packed_r_ : nullptr;
  }

  Gemm GemmOf(const WorkingMemDescriptor& tensors, size_t weights, int64_t rows) const {
    const Shape& shape = tensors.Input(weights).shape;
    return {Table(), {.rows = rows, .columns = shape[0], .run_length = shape[1]}, Packed(weights) != nullptr};
  }

  /// Multiplies `rows` of `a` by the transpose of the input `weights`.
  void Multiply(const Call& call, const float* a, int64_t rows, size_t weights, const Epilogue& epilogue,
                float* gates) const {
    const PlannedTensor& b = call.tensors.Input(weights);
    const Gemm gemm = GemmOf(call.tensors, weights, rows);
    const GemmOperands operands{
        Packed(weights), {b.As<const float>(), 1, b.shape[1]}, gates, b.shape[0], epilogue};
    void* packing = static_cast<std::byte*>(call.data.scratch) + GateBytes(call.tensors);
    ForEachItem(call.context, gemm.Tasks(), gemm.TaskCost(), [&](int64_t task, size_t worker) {
      gemm.Multiply(task, a, b.shape[1], operands, gemm.ScratchOf(packing, worker));
    });
  }

  const float* packed_w_;
  const float* packed_r_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateLstm(const Offer& offer) {
  return offer.node.op == "Lstm" ? std::make_unique<Lstm>(offer) : nullptr;
}

}  // namespace plait::cpu
