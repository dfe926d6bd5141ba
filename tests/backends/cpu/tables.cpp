#include "backends/cpu/tables.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/kernels/table.hpp"
#include "backends/cpu/takes.hpp"

namespace plait::cpu::stand_in {
extern const Kernels kKernels;
}

namespace plait::test {
namespace {

bool IsCommon(DataType type) {
  using enum DataType;
  return type == kFloat32 || type == kInt64 || type == kInt32 || type == kUInt8 || type == kBool;
}

bool MustTake(const Node& node, const Variant& variant) {
  for (const std::optional<bool> answer :
       {MustTakeSampling(node, variant), MustTakeQuantization(node, variant)}) {
    if (answer) {
      return *answer;
    }
  }
  constexpr auto kMovement = std::to_array<std::string_view>({"Concat", "Gather", "Pad", "Resize"});
  constexpr auto kOfCommonTypes =
      std::to_array<std::string_view>({"Equal", "Less", "LessOrEqual", "Where", "Not", "And", "Or", "Xor"});
  constexpr auto kOfIntegers = std::to_array<std::string_view>({"Add", "Sub", "Mul"});
  constexpr auto kLeftToRef = std::to_array<std::string_view>({"Range", "NonZero"});
  const auto is_one_of = [&](const auto& ops) {
    return std::find(ops.begin(), ops.end(), node.op) != ops.end();
  };
  const DataType type = node.inputs[0]->type;
  const AttributeValue* mode = node.attributes.Find("mode");
  const bool is_linear = mode != nullptr && *mode == AttributeValue("linear");
  if (node.op == kCopy || (is_one_of(kMovement) && !is_linear && BitsOf(type) % 8 == 0)) {
    return true;
  }
  if (is_one_of(kOfCommonTypes)) {
    return IsCommon(node.inputs.back()->type);
  }
  if (node.op == "Cast") {
    return IsCommon(type) && IsCommon(static_cast<DataType>(node.attributes.Int("to")));
  }
  if (is_one_of(kOfIntegers) && (type == DataType::kInt64 || type == DataType::kInt32)) {
    return true;
  }
  return type == DataType::kFloat32 && !is_one_of(kLeftToRef) &&
         (node.op != "Pow" || node.inputs[1]->type == type);
}

}  // namespace

std::vector<Subject> CpuSubjects() {
  const std::vector<std::string_view> available = cpu::AvailableIsas();
  std::vector<Subject> subjects;
  for (const std::string isa : {"avx512", "avx2", "portable"}) {
    const bool runs = std::find(available.begin(), available.end(), isa) != available.end();
    subjects.push_back({"cpu." + isa, runs ? cpu::CreateBackend(isa) : nullptr, MustTake});
  }
  subjects.push_back({"cpu.stand_in", cpu::CreateBackend(cpu::stand_in::kKernels), MustTake});
  return subjects;
}

}  // namespace plait::test
