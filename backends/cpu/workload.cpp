#include "backends/cpu/workload.hpp"

#include <algorithm>
#include <limits>
#include <utility>
#include <variant>

#include "core/fail.hpp"
#include "graph/ops/epilogue.hpp"

namespace plait::cpu {
namespace {

constexpr std::pair<std::string_view, UnaryOp> kUnaryOps[] = {
    {"Abs", UnaryOp::kAbs},
    {"Neg", UnaryOp::kNeg},
    {"Exp", UnaryOp::kExp},
    {"Log", UnaryOp::kLog},
    {"Sqrt", UnaryOp::kSqrt},
    {"Erf", UnaryOp::kErf},
    {"Sin", UnaryOp::kSin},
    {"Cos", UnaryOp::kCos},
    {"Atan", UnaryOp::kAtan},
    {"Floor", UnaryOp::kFloor},
    {"Ceil", UnaryOp::kCeil},
    {"Clip", UnaryOp::kClip},
    {"LeakyRelu", UnaryOp::kLeakyRelu},
    {"Sigmoid", UnaryOp::kSigmoid},
    {"Tanh", UnaryOp::kTanh},
    {"HardSigmoid", UnaryOp::kHardSigmoid},
    {"HardSwish", UnaryOp::kHardSwish},
    {"Swish", UnaryOp::kSwish},
    {"Gelu", UnaryOp::kGelu},
    {"GeluTanh", UnaryOp::kGeluTanh},
};

consteval bool HasEveryActivation() {
  size_t found = 2;  // None, and Relu, which is a Clip.
  for (std::string_view rest = kActivationNames; rest.find('|') != std::string_view::npos;) {
    rest.remove_prefix(rest.find('|') + 1);
    for (const auto& [name, op] : kUnaryOps) {
      found += name == rest.substr(0, rest.find('|')) ? 1 : 0;
    }
  }
  return found == std::ranges::count(kActivationNames, '|') + size_t{1};
}
static_assert(HasEveryActivation(), "FusedActivation() finds its function by name");

float ParameterOf(const Attributes& attributes, std::string_view name) {
  return attributes.Find(name) != nullptr ? static_cast<float>(attributes.Float(name)) : 0;
}

}  // namespace

std::string Workload::NameOf(std::string_view kernel) const {
  return Format("{}.{}", kernel, kernels_.isa);
}

std::optional<UnaryFunction> FindUnaryFunction(std::string_view name, const Attributes& attributes) {
  if (name == "Relu") {
    return UnaryFunction{UnaryOp::kClip, 0, std::numeric_limits<float>::infinity()};
  }
  for (const auto& [known, op] : kUnaryOps) {
    if (known == name) {
      return UnaryFunction{op, ParameterOf(attributes, "alpha"), ParameterOf(attributes, "beta")};
    }
  }
  return std::nullopt;
}

UnaryFunction FusedActivation(const NodeInfo& node) {
  const std::string& name = node.attributes.String("activation");
  const std::optional<UnaryFunction> function = FindUnaryFunction(name, node.attributes);
  PLAIT_ASSERT(function.has_value() || name == "None");
  return function.value_or(UnaryFunction{UnaryOp::kIdentity});
}

Epilogue EpilogueOf(const WorkingMemDescriptor& tensors, const UnaryFunction& activation) {
  Epilogue epilogue{.bias = OptionalInput(tensors, kBiasInput), .activation = activation};
  if (tensors.HasInput(kResidualInput)) {
    const PlannedTensor& residual = tensors.Input(kResidualInput);
    epilogue.residual = {residual.As<const float>(), 0, HasContiguousRows(residual) ? 1 : 0};
  }
  return epilogue;
}

Epilogue MoveEpilogue(Epilogue epilogue, int64_t residual_offset, int64_t column) {
  if (epilogue.bias != nullptr) {
    epilogue.bias += column;
  }
  if (epilogue.residual.data != nullptr) {
    epilogue.residual.data += residual_offset + column * epilogue.residual.column_stride;
  }
  return epilogue;
}

bool HasContiguousRows(const PlannedTensor& tensor) {
  return tensor.shape.Rank() == 0 || tensor.shape.Back() <= 1 || tensor.strides.Back() == 1;
}

bool IsResidualReadable(const PlannedTensor& tensor) {
  return HasContiguousRows(tensor) || tensor.strides.Back() == 0;
}

const float* OptionalInput(const WorkingMemDescriptor& tensors, size_t input) {
  return tensors.HasInput(input) ? tensors.Input(input).As<const float>() : nullptr;
}

int64_t EvenPiece(int64_t size, int64_t limit, int64_t grain) {
  return size == 0 ? grain : RoundUp(DivideUp(size, DivideUp(size, limit)), grain);
}

int64_t RowsForWorkers(const Blocks& blocks, int64_t grain, size_t workers) {
  // With more tasks an odd one hardly shows, and with fewer rows the weights would take longer to fetch than
  // to use.
  constexpr int64_t kManyTasks = 8;
  constexpr int64_t kFewRows = 16;
  const auto threads = static_cast<int64_t>(workers);
  const int64_t down = DivideUp(blocks.rows, blocks.block_rows);
  const int64_t across = DivideUp(blocks.columns, blocks.block_columns);
  const bool is_even =
      down * across % threads == 0 && (across == 1 || blocks.columns % blocks.block_columns == 0);
  if (is_even || down * across >= kManyTasks * threads || down % threads == 0 ||
      blocks.rows < kFewRows * RoundUp(down, threads)) {
    return blocks.block_rows;
  }
  return RoundUp(DivideUp(blocks.rows, RoundUp(down, threads)), grain);
}

}  // namespace plait::cpu
