#include "graph/infer_context.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/families.hpp"

namespace plait {
namespace {

std::span<const Dim> BatchOf(const Dims& dims) {
  return std::span(dims).first(dims.size() > 2 ? dims.size() - 2 : 0);
}

void InferMatMul(InferContext& context) {
  context.RequireNumber(0);
  context.RequireSameElements({0, 1});
  const Dims* a = context.DimsOf(0);
  const Dims* b = context.DimsOf(1);
  Require((a == nullptr || !a->empty()) && (b == nullptr || !b->empty()), "an operand is a scalar");
  if (a != nullptr && b != nullptr) {
    Unify(a->back(), b->size() == 1 ? b->back() : b->end()[-2], "the inner sizes");
    Dims& dims = context.Output().dims.emplace(context.Broadcast(BatchOf(*a), BatchOf(*b)));
    if (a->size() > 1) {
      dims.push_back(a->end()[-2]);
    }
    if (b->size() > 1) {
      dims.push_back(b->back());
    }
  }
  CheckEpilogue(context);
  // A backend packs the weights and the bias together, whether or not the other operand's rank is known.
  if (b != nullptr && b->size() > 1 && context.Has(kBiasInput)) {
    Unify(context.DimsOfRank(kBiasInput, 1)[0], b->back(), "the bias's length and the output's channels");
  }
}

void InferLstm(InferContext& context) {
  constexpr int64_t kGates = 4;
  context.RequireFloat(0);
  context.RequireSameElements({0, 1, 2, 3, 4, 5});
  const Dims x = context.DimsOfRank(0, 3);
  const Dims w = context.DimsOfRank(1, 2);
  const Dims r = context.DimsOfRank(2, 2);
  Unify(x[2], w[1], "the input sizes of x and w");
  Dim gates = Unify(w[0], r[0], "the rows of w and r");
  if (context.Has(3)) {
    gates = Unify(gates, context.DimsOfRank(3, 1)[0], "the rows of w and the bias");
  }
  Dim batch = x[1];
  Dim hidden = r[1];
  for (const size_t input : {4, 5}) {
    if (context.Has(input)) {
      const Dims state = context.DimsOfRank(input, 2);
      batch = Unify(batch, state[0], "the batch sizes of x and the state");
      hidden = Unify(hidden, state[1], "the hidden sizes of r and the state");
    }
  }
  Unify(gates, context.Symbols().Affine(hidden, kGates, 0), "the rows of w and four times the hidden size");
  context.Output(0).dims = {x[0], batch, hidden};
  context.Output(1).dims = {batch, hidden};
  context.Output(2).dims = {batch, hidden};
}

constexpr AttributeDef kMatMulAttributes[] = {{"activation", AttributeType::kString, 0, kActivationNames},
                                              {"alpha", AttributeType::kFloat},
                                              {"beta", AttributeType::kFloat}};

constexpr OpDef kOps[] = {
    {.name = "MatMul",
     .required_inputs = 2,
     .max_inputs = 4,
     .attributes = kMatMulAttributes,
     .infer = InferMatMul,
     .traits = kHasEpilogue,
     .broadcast_inputs = {kResidualInput}},
    {.name = "Lstm", .required_inputs = 3, .max_inputs = 6, .outputs = 3, .infer = InferLstm},
};

}  // namespace

std::span<const OpDef> ProductOps() {
  return kOps;
}

}  // namespace plait
