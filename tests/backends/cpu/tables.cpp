#include "backends/cpu/tables.hpp"

#include <algorithm>
#include <type_traits>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/kernels/table.hpp"
#include "graph/op.hpp"
#include "graph/ops/resize.hpp"

namespace plait::cpu::stand_in {
extern const Kernels kKernels;
}

namespace plait::test {
namespace {

using enum DataType;

template <class T>
bool IsOneOf(T value, std::initializer_list<std::type_identity_t<T>> choices) {
  return std::find(choices.begin(), choices.end(), value) != choices.end();
}

bool MustTakeCast(DataType from, DataType to) {
  const auto is_rare = [](DataType type) { return IsOneOf(type, {kUInt64, kInt4, kUInt4}); };
  const bool rounds_twice = (to == kFloat16 && from == kFloat64) ||
                            (to == kBFloat16 && IsOneOf(from, {kFloat64, kInt64, kInt32, kUInt32}));
  return !is_rare(from) && !is_rare(to) && !rounds_twice;
}

bool MovesOnly(const Node& node) {
  const auto is = [&](std::string_view name, const char* value) {
    return node.attributes.Find(name) == nullptr || node.attributes.String(name) == value;
  };
  return IsOneOf(node.op, {"Concat", "Gather", "GatherElements", "GatherND", "Pad", "Where"}) ||
         (node.op == "Resize" && is("mode", "nearest") &&
          ResizeMap::IsSimple(CompleteAttributes(GetOp(node.op), node.attributes))) ||
         (node.op.starts_with("Scatter") && is("reduction", "none"));
}

/// The types besides f32.
bool MustTakeType(std::string_view op, DataType type) {
  if (IsOneOf(op, {"Abs", "Neg", "Relu", "Add", "Sub", "Mul", "Div", "Rem", "Min", "Max"})) {
    return IsOneOf(type, {kFloat64, kInt64, kInt32, kInt8, kUInt8});
  }
  if (op.starts_with("Quantized") || IsOneOf(op, {"IntegerMatMul", "IntegerConv", "Lookup", "MaxPool"})) {
    return IsOneOf(type, {kInt8, kUInt8, kInt16});
  }
  if (IsOneOf(op, {"Equal", "Less", "LessOrEqual"})) {
    return IsOneOf(type, {kFloat64, kInt64, kInt32, kInt8, kUInt8, kBool});
  }
  if (IsOneOf(op, {"ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax", "TopK", "NonZero"})) {
    return IsOneOf(type, {kInt64, kInt32, kUInt8}) || (op == "NonZero" && type == kBool);
  }
  if (IsOneOf(op, {"Range", "CumSum", "CumProd", "ScatterElements", "ScatterND"})) {
    return IsOneOf(type, {kInt64, kInt32});
  }
  return IsOneOf(op, {"Not", "And", "Or", "Xor", "Random"}) && BitsOf(type) >= 8;
}

bool MustTake(const Node& node, const Variant& variant) {
  if (node.op.starts_with("WeightOnly")) {
    return variant.constants == Constants::kAllButFirst && node.inputs[1]->shape.Elements() > 0 &&
           (node.attributes.Find("groups") == nullptr || node.attributes.Int("groups") == 1);
  }
  if (node.op == "PooledConv") {
    return variant.constants == Constants::kAllButFirst && node.inputs[0]->type == kFloat32;
  }
  if (node.op.starts_with("Pruned")) {
    return variant.constants == Constants::kAllButFirst && node.inputs[1]->shape.Elements() > 0;
  }
  // The axes of a mean must be known at load, and so must the depth of a product of i16.
  if (node.op == "QuantizedMean" ||
      (IsOneOf(node.op, {"QuantizedMatMul", "QuantizedConv"}) && node.inputs[0]->type == kInt16)) {
    return variant.constants == Constants::kAllButFirst;
  }
  if (node.op.starts_with("FixedPoint")) {
    return true;
  }
  if (node.op == "Formula") {
    return false;
  }
  if (IsOneOf(node.op, {"Quantize", "Dequantize"})) {
    return BitsOf(node.inputs[2]->type) >= 8 && node.inputs[2]->type != kUInt32;
  }
  const DataType type = node.inputs[node.op == "Where" ? 1 : 0]->type;
  if (node.op.starts_with("Sp") || node.op == "SDDMM") {
    return IsOneOf(type, {kFloat32, kFloat64});
  }
  if (node.op == kCopy || (MovesOnly(node) && BitsOf(type) >= 8)) {
    return true;
  }
  if (node.op == "Cast") {
    return MustTakeCast(type, static_cast<DataType>(node.attributes.Int("to")));
  }
  if (node.op == "MatMul" && IsOneOf(type, {kFloat64, kInt64, kInt32})) {
    return node.inputs.size() == 2 && node.attributes.Find("activation") == nullptr;
  }
  if (type != kFloat32) {
    return MustTakeType(node.op, type);
  }
  return !IsOneOf(node.op, {"BitCast", "Det"}) && (node.op != "Pow" || node.inputs[1]->type == type);
}

}  // namespace

std::vector<Subject> CpuSubjects() {
  const std::vector<std::string_view> available = cpu::AvailableIsas();
  std::vector<Subject> subjects;
  for (const std::string isa :
       {"avx512vbmi", "avx512vnni", "avx512", "avxvnni", "avx2", "neondot", "portable"}) {
    const bool runs = std::find(available.begin(), available.end(), isa) != available.end();
    subjects.push_back({"cpu." + isa, runs ? cpu::CreateBackend(isa) : nullptr, MustTake});
  }
  subjects.push_back({"cpu.stand_in", cpu::CreateBackend(cpu::stand_in::kKernels), MustTake});
  return subjects;
}

}  // namespace plait::test
