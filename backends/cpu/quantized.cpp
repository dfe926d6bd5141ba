#include "backends/cpu/quantized.hpp"

#include <utility>

#include "backends/cpu/kernels/integer_table.hpp"
#include "backends/cpu/loop_nest.hpp"

namespace plait::cpu {
namespace {

constexpr std::pair<DataType, IntegerType> kTypes[] = {
    {DataType::kInt8, IntegerType::kInt8},   {DataType::kUInt8, IntegerType::kUInt8},
    {DataType::kInt16, IntegerType::kInt16}, {DataType::kUInt16, IntegerType::kUInt16},
    {DataType::kInt32, IntegerType::kInt32},
};

/// The inputs, and the positions of the tensors in a Loop.
enum Tensors { kX, kScale, kZeroPoint, kOutput, kTensors };

/// Quantize or Dequantize.
class Convert final : public Workload {
 public:
  Convert(const Kernels& kernels, bool quantizes, IntegerType type)
      : Workload(kernels, quantizes ? "quantize" : "dequantize"),
        convert_(quantizes ? kernels.integer->quantize : kernels.integer->dequantize),
        type_(type) {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }
  bool CanOverwrite(size_t input) const override { return input == kX; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const PlannedTensor& y = tensors.Output();
    ExecutionData data{.kernel = Kernel()};
    data.SetState(
        State::Of(NestOver(y.shape, tensors.Input(kX), tensors.Input(kScale), tensors.Input(kZeroPoint), y)));
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& planes = data.State<State>();
    planes.ForEachPiece(context, [&](const Offsets<kTensors>& at, int64_t rows, int64_t columns) {
      const auto input = [&](size_t index) {
        return AnyMatrix{AddressOf(tensors.Input(index), at[index]), planes.rows.strides[index],
                         planes.columns.strides[index]};
      };
      convert_({type_, input(kX), input(kScale), input(kZeroPoint), AddressOf(tensors.Output(), at[kOutput]),
                planes.rows.strides[kOutput], rows, columns});
    });
  }

 private:
  using State = Planes<kTensors>;

  static void* AddressOf(const PlannedTensor& tensor, int64_t offset) {
    return tensor.As<std::byte>() + offset * ElementBytes(tensor);
  }

  void (*convert_)(const Conversion& conversion);
  IntegerType type_;
};

std::unique_ptr<IWorkload> CreateConversion(const Offer& offer) {
  for (const auto& [element, type] : kTypes) {
    if (element == offer.node.inputs[kZeroPoint].type->element) {
      return std::make_unique<Convert>(offer.kernels, offer.node.op == "Quantize", type);
    }
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<IWorkload> CreateQuantized(const Offer& offer) {
  const std::string_view op = offer.node.op;
  if (op == "Quantize" || op == "Dequantize") {
    return CreateConversion(offer);
  }
  if (op == "IntegerMatMul") {
    return CreateIntegerMatMul(offer);
  }
  if (op == "IntegerConv") {
    return CreateIntegerConv(offer);
  }
  const DataType type = offer.node.outputs[0].element;
  const bool is_bytes = type == DataType::kInt8 || type == DataType::kUInt8;
  return op == "MaxPool" && is_bytes ? CreateIntegerMaxPool(offer) : nullptr;
}

}  // namespace plait::cpu
