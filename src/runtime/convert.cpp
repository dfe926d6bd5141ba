/// The passes, for a model that is to be written. They know no backend, and here get one to fold constants
/// with.
#include <plait/model.hpp>

#include "backends/ref/backend.hpp"
#include "core/out_of_memory.hpp"
#include "os/float_mode.hpp"
#include "passes/compress.hpp"
#include "passes/passes.hpp"

namespace plait {
namespace {

/// Runs the passes on a copy, and then `change`.
template <class Change>
Model Convert(const ModelData& model, const Change& change) {
  return WithErrorCodes([&] {
    const os::FloatModeScope float_mode;
    auto converted = std::make_shared<ModelData>(model);
    RunPasses(*converted, {.folder = *ref::CreateBackend()});
    change(*converted);
    KeepHalves(*converted);
    return ModelData::Wrap(std::move(converted));
  });
}

}  // namespace

Model Model::Optimize() const {
  return Convert(*data_, [](ModelData& /*model*/) {});
}

Model Model::CompressWeights(WeightFormat format, std::vector<WeightChange>* changes) const {
  return Convert(*data_, [&](ModelData& model) {
    std::vector<WeightChange> found = plait::CompressWeights(model, format);
    if (changes != nullptr) {
      *changes = std::move(found);
    }
  });
}

}  // namespace plait
