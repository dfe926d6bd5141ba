#include "passes/passes.hpp"

#include <algorithm>

#include <plait/model.hpp>

#include "core/fail.hpp"
#include "passes/constant_folder.hpp"
#include "passes/offer.hpp"

namespace plait {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Graph& graph, const PassContext& context);
  bool (*is_wanted)(const PassOptions& options) =
      nullptr;  ///< For a pass that makes nodes for the first backend.
};

bool HasBackend(const PassOptions& options) {
  return options.takes != nullptr;
}
bool WantsIntegers(const PassOptions& options) {
  return TakesAnyIntegers(options.takes);
}
bool WantsWeightOnly(const PassOptions& options) {
  return TakesAnyWeightOnly(options.takes);
}
bool WantsPruning(const PassOptions& options) {
  return options.sparse_weights != SparseWeights::kNever && options.takes;
}
bool WantsAttention(const PassOptions& options) {
  return TakesAnyAttention(options.takes);
}
// A backend that fuses attention reads its q, k and v as slices, too.
bool WantsSiblings(const PassOptions& options) {
  return !options.works_on_host && WantsAttention(options);
}
bool WantsNarrowing(const PassOptions& options) {
  return options.narrowed_type && options.takes;
}
bool WantsFormulas(const PassOptions& options) {
  return TakesAnyFormula(options.takes);
}

// Rewrites leave what they replace behind, and a dead user would keep a later rule from firing.
constexpr Pass kDeadCode{"dead-code", RemoveDeadCode};

constexpr Pass kShare{"share", ShareConstants};

constexpr Pass kPipeline[] = {
    kDeadCode,
    {"fold", FoldConstants},
    {"simplify", Simplify},
    kDeadCode,
    {"widen", WidenFloats},
    kDeadCode,
    {"composites", RecognizeComposites},
    kDeadCode,
    {"transposes", CancelTransposes},
    kDeadCode,
    {"pads", FoldPads},
    kDeadCode,
    {"integers", GroupIntegers, WantsIntegers},
    {"weight-only", KeepWeightsQuantized, WantsWeightOnly},
    {"dequantize", DequantizeWeights, HasBackend},
    kDeadCode,
    kShare,  // so that the next pass sees which weights are tied
    {"epilogues", FuseEpilogues},
    kDeadCode,
    kShare,
    {"pruned", PruneWeights, WantsPruning},
    {"pools", FusePools, HasBackend},
    {"attention", FuseAttention, WantsAttention},
    {"siblings", MergeSiblings, WantsSiblings},
    {"narrow", NarrowFloats, WantsNarrowing},
    {"formulas", MergeFormulas, WantsFormulas},
    {"schedule", Schedule},
};

bool Lists(std::span<const std::string> names, std::string_view pass) {
  return std::ranges::any_of(names, [&](const std::string& name) { return name == pass || name == "all"; });
}

void CheckNames(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (name != "all" && std::ranges::count(kPipeline, name, &Pass::name) == 0) {
      Fail(ErrorCode::kInvalidArgument, "there is no pass {}; the passes are {}", Quote(name),
           Join(PassNames(), std::identity()));
    }
  }
}

void RunPass(const Pass& pass, ModelData& model, const PassOptions& options, FoldingBudget& folding) {
  try {
    pass.run(model.graph, {model.symbols, options.folder, options.widened_types, options.bytes, options.takes,
                           options.narrowed_type, options.sparse_weights, options.estimate, folding});
  } catch (const Error& error) {
    Rethrow(error, model.name);
  }
  VerifyAndInfer(model);
}

}  // namespace

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPipeline) {
    if (std::ranges::count(names, pass.name) == 0) {
      names.push_back(pass.name);
    }
  }
  return names;
}

void RunPasses(ModelData& model, const PassOptions& options) {
  CheckNames(options.disabled);
  CheckNames(options.print_after);
  model.tensor_names.clear();
  VerifyAndInfer(model);
  FoldingBudget folding = BudgetFor(model);
  for (const Pass& pass : kPipeline) {
    if (Lists(options.disabled, pass.name)) {
      continue;
    }
    if (pass.is_wanted == nullptr || pass.is_wanted(options)) {
      RunPass(pass, model, options, folding);
    }
    if (options.print && Lists(options.print_after, pass.name)) {
      options.print(Format("after {}:\n{}", pass.name, Print(model)));
    }
  }
  if (options.print && folding.has_refused) {
    options.print(Format("{}: some constants are computed in each run (the limit folding_steps is {})",
                         model.name, model.limits.folding_steps));
  }
}

}  // namespace plait
