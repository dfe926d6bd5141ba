#include "graph/ops/recurrent.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/infer_context.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace recurrent {
namespace {

// The first is in the order of Function::Kind. They differ only in their default.
constexpr std::string_view kSigmoidFirst =
    "Sigmoid|Tanh|Relu|LeakyRelu|HardSigmoid|Affine|ThresholdedRelu|ScaledTanh|Elu|Softsign|Softplus";
constexpr std::string_view kTanhFirst =
    "Tanh|Sigmoid|Relu|LeakyRelu|HardSigmoid|Affine|ThresholdedRelu|ScaledTanh|Elu|Softsign|Softplus";

/// Checks what all three operators have, and gives the sizes of a state: the batch and the hidden size.
Dims InferSequence(InferContext& context, int64_t gates, std::initializer_list<size_t> states) {
  context.RequireFloat(kX);
  context.RequireSameElements({kX, kW, kR, kBias, kFirstH, kFirstC, kPeepholes});
  Require(context.Attrs().Float("clip") >= 0, "clip cannot be {}", context.Attrs().Float("clip"));
  const Dims x = context.DimsOfRank(kX, 3);
  const Dims w = context.DimsOfRank(kW, 2);
  const Dims r = context.DimsOfRank(kR, 2);
  Unify(x[2], w[1], "the input sizes of x and w");
  Dim rows = Unify(w[0], r[0], "the rows of w and r");
  if (context.Has(kBias)) {
    rows = Unify(rows, context.DimsOfRank(kBias, 1)[0], "the rows of w and the bias");
  }
  Dim batch = x[1];
  Dim hidden = r[1];
  if (context.Has(kLengths)) {
    context.RequireElement(kLengths, DataType::kInt32);
    batch = Unify(batch, context.DimsOfRank(kLengths, 1)[0], "the batch sizes of x and the lengths");
  }
  for (const size_t input : states) {
    if (context.Has(input)) {
      const Dims state = context.DimsOfRank(input, 2);
      batch = Unify(batch, state[0], "the batch sizes of x and the state");
      hidden = Unify(hidden, state[1], "the hidden sizes of r and the state");
    }
  }
  Unify(rows, context.Symbols().Affine(hidden, gates, 0), "the rows of w and the units of all the gates");
  context.Output(kEveryH).dims = {x[0], batch, hidden};
  return context.Output(kLastH).dims.emplace(Dims{batch, hidden});
}

void InferRnn(InferContext& context) {
  InferSequence(context, 1, {kFirstH});
}

void InferGru(InferContext& context) {
  const Dims state = InferSequence(context, kGruGates, {kFirstH});
  if (context.Has(kResetBias)) {
    Unify(state[1], context.DimsOfRank(kResetBias, 1)[0], "the hidden size and the reset bias's length");
  }
}

void InferLstm(InferContext& context) {
  Require(context.Attrs().Float("cell_clip") >= 0, "cell_clip cannot be {}",
          context.Attrs().Float("cell_clip"));
  const Dims state = InferSequence(context, kLstmGates, {kFirstH, kFirstC});
  if (context.Has(kPeepholes)) {
    Unify(context.Symbols().Affine(state[1], kCellGate, 0), context.DimsOfRank(kPeepholes, 1)[0],
          "three times the hidden size and the peepholes' length");
  }
  context.Output(kLastC).dims = state;
}

constexpr AttributeDef kReverse{"reverse"};
constexpr AttributeDef kClip{"clip", AttributeType::kFloat, std::numeric_limits<double>::infinity()};
constexpr AttributeDef kCellClip{"cell_clip", AttributeType::kFloat, kClip.default_number};
// The name of a function, and its two parameters.
constexpr AttributeDef kGate[] = {{"gate", AttributeType::kString, 0, kSigmoidFirst},
                                  {"gate_alpha", AttributeType::kFloat},
                                  {"gate_beta", AttributeType::kFloat}};
constexpr AttributeDef kCandidate[] = {{"candidate", AttributeType::kString, 0, kTanhFirst},
                                       {"candidate_alpha", AttributeType::kFloat},
                                       {"candidate_beta", AttributeType::kFloat}};
constexpr AttributeDef kOutput[] = {{"output", AttributeType::kString, 0, kTanhFirst},
                                    {"output_alpha", AttributeType::kFloat},
                                    {"output_beta", AttributeType::kFloat}};

constexpr AttributeDef kRnnAttributes[] = {kReverse, kClip, kCandidate[0], kCandidate[1], kCandidate[2]};
constexpr AttributeDef kGruAttributes[] = {kReverse,      kClip,         kCandidate[0],
                                           kCandidate[1], kCandidate[2], kGate[0],
                                           kGate[1],      kGate[2],      {"linear_before_reset"}};
constexpr AttributeDef kLstmAttributes[] = {
    kReverse, kClip,      kCandidate[0], kCandidate[1], kCandidate[2],    kGate[0], kGate[1],
    kGate[2], kOutput[0], kOutput[1],    kOutput[2],    {"input_forget"}, kCellClip};

constexpr OpDef kOps[] = {
    {.name = "Rnn",
     .required_inputs = 3,
     .max_inputs = kFirstH + 1,
     .outputs = 2,
     .attributes = kRnnAttributes,
     .infer = InferRnn,
     .traits = kManyTerms},
    {.name = "Gru",
     .required_inputs = 3,
     .max_inputs = kResetBias + 1,
     .outputs = 2,
     .attributes = kGruAttributes,
     .infer = InferGru,
     .traits = kManyTerms},
    {.name = "Lstm",
     .required_inputs = 3,
     .max_inputs = kPeepholes + 1,
     .outputs = 3,
     .attributes = kLstmAttributes,
     .infer = InferLstm,
     .traits = kManyTerms},
};

Function FunctionOf(const Attributes& attributes, std::span<const AttributeDef, 3> role) {
  if (attributes.Find(role[0].name) == nullptr) {
    return {};
  }
  return {static_cast<Function::Kind>(FindChoice(kSigmoidFirst, attributes.String(role[0].name)).value()),
          attributes.Float(role[1].name), attributes.Float(role[2].name)};
}

bool IsSet(const Attributes& attributes, std::string_view name) {
  return attributes.Find(name) != nullptr && attributes.Int(name) != 0;
}

}  // namespace

// Each comparison is false for NaN, which then passes through.
double Function::operator()(double x) const {
  switch (kind) {
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kAffine:
      return alpha * x + beta;
    case Kind::kThresholdedRelu:
      return x < alpha ? 0 : x;
    case Kind::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

Settings::Settings(const Attributes& attributes)
    : gate(FunctionOf(attributes, kGate)),
      candidate(FunctionOf(attributes, kCandidate)),
      output(FunctionOf(attributes, kOutput)),
      clip(attributes.Float("clip")),
      cell_clip(attributes.Find(kCellClip.name) != nullptr ? attributes.Float(kCellClip.name)
                                                           : kCellClip.default_number),
      reverse(IsSet(attributes, "reverse")),
      input_forget(IsSet(attributes, "input_forget")),
      linear_before_reset(IsSet(attributes, "linear_before_reset")) {}

void CheckLengths(const WorkingMemDescriptor& tensors) {
  const Shape& x = tensors.Input(kX).shape;
  for (int64_t item = 0; item < x[1]; ++item) {
    const int64_t length = LengthOf(tensors, item);
    Require(length >= 0 && length <= x[0], "sequence {} has the length {}, and there are {} steps", item,
            length, x[0]);
  }
}

int64_t LengthOf(const WorkingMemDescriptor& tensors, int64_t item) {
  if (!tensors.HasInput(kLengths)) {
    return tensors.Input(kX).shape[0];
  }
  const PlannedTensor& lengths = tensors.Input(kLengths);
  return lengths.As<const int32_t>()[item * lengths.strides[0]];
}

}  // namespace recurrent

std::span<const OpDef> RecurrentOps() {
  return recurrent::kOps;
}

}  // namespace plait
