#include "graph/infer_context.hpp"
#include "graph/ops/epilogue.hpp"
#include "graph/ops/families.hpp"
#include "graph/ops/integer.hpp"

namespace plait {
namespace {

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

constexpr AttributeDef kMatMulAttributes[] = {{"activation", AttributeType::kString, 0, kActivationNames},
                                              {"alpha", AttributeType::kFloat},
                                              {"beta", AttributeType::kFloat}};

constexpr OpDef kMatMul{.name = "MatMul",
                        .required_inputs = 2,
                        .max_inputs = 4,
                        .attributes = kMatMulAttributes,
                        .infer = InferMatMul,
                        .traits = kHasEpilogue | kManyTerms,
                        .broadcast_inputs = {kResidualInput}};

constexpr OpDef kOps[] = {
    kMatMul,
    QuantizedProduct("QuantizedMatMul", kMatMul,
                     [](InferContext& context) { InferQuantizedProduct(context, "MatMul"); }),
};

}  // namespace

std::span<const OpDef> ProductOps() {
  return kOps;
}

}  // namespace plait
