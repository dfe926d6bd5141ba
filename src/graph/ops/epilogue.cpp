#include "graph/ops/epilogue.hpp"

#include "graph/infer_context.hpp"

namespace plait {

Activation ActivationOf(std::string_view op, const Attributes& attributes) {
  const auto number = [&](std::string_view name) {
    return attributes.Find(name) != nullptr ? attributes.Float(name) : 0.0;
  };
  const std::string_view name =
      attributes.Find("activation") != nullptr ? attributes.String("activation") : op;
  const size_t kind = FindChoice(kActivationNames, name).value_or(0);
  if (kind == 0) {
    return {};
  }
  return {static_cast<ActivationKind>(kind), number("alpha"), number("beta")};
}

void CheckEpilogue(InferContext& context) {
  if (!context.Has(kBiasInput) && !context.Has(kResidualInput) &&
      context.Attrs().String("activation") == "None") {
    return;
  }
  context.RequireFloat(0);
  context.RequireSameElements({0, kBiasInput, kResidualInput});
  const std::optional<Dims>& output = context.Output().dims;
  if (context.Has(kBiasInput)) {
    const Dim length = context.DimsOfRank(kBiasInput, 1)[0];
    if (output) {
      Require(!output->empty(), "a scalar result cannot have a bias");
      Unify(length, output->back(), "the bias's length and the output's channels");
    }
  }
  const Dims* residual = context.Has(kResidualInput) ? context.DimsOf(kResidualInput) : nullptr;
  if (residual != nullptr && output) {
    Require(residual->size() <= output->size(), "the residual has a higher rank than the output");
    for (int64_t back = 1; back <= std::ssize(*residual); ++back) {
      if (const Dim size = residual->end()[-back]; size != 1) {
        Unify(size, output->end()[-back], "the sizes of the residual and the output");
      }
    }
  }
}

}  // namespace plait
