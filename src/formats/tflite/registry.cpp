#include "formats/tflite/registry.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>

namespace plait::tflite {
namespace {

std::vector<int64_t> CalledSubgraphs(const schema::Operator& op) {
  if (const auto* options = op.options_as_IfOptions()) {
    return {options->then_subgraph(), options->else_subgraph()};
  }
  if (const auto* options = op.options_as_WhileOptions()) {
    return {options->cond_subgraph(), options->body_subgraph()};
  }
  if (const auto* options = op.options_as_CallOnceOptions()) {
    return {options->init_subgraph()};
  }
  if (const auto* options = op.more_options_as_CompositeOptions()) {
    return {options->decomposition_subgraph()};
  }
  return {};
}

/// Operators that are missing for one reason.
struct Lack {
  std::string_view prefix;  ///< Of their names, if they are custom operators.
  std::string_view what;
  std::string_view advice;
};

constexpr auto kLacks = std::to_array<Lack>({
    {"Flex", "these Flex operators need TensorFlow itself",
     "; convert the model again without SELECT_TF_OPS, or export it to ONNX"},
    {"edgetpu-", "this model was compiled for an Edge TPU",
     "; use the .tflite file that was given to edgetpu_compiler"},
    {"", "these custom TFLite operators are not supported", ""},
    {"", "these TFLite operators are not supported", ""},
});

size_t LackOf(const File& file, const schema::Operator& op) {
  if (file.BuiltinOf(op) != schema::Builtin::CUSTOM) {
    return kLacks.size() - 1;
  }
  const std::string name = file.OperatorName(op);
  return std::ranges::find_if(kLacks, [&](const Lack& lack) { return name.starts_with(lack.prefix); }) -
         kLacks.begin();
}

}  // namespace

std::vector<Operators> BuiltinFamilies() {
  return {ArithmeticOperators(), ActivationOperators(), IndexingOperators(),    MovementOperators(),
          ProductOperators(),    ReductionOperators(),  ShapeOperators(),       SignalOperators(),
          SliceOperators(),      SpatialOperators(),    SuppressionOperators(), WindowOperators(),
          ControlOperators(),    LstmOperators(),       RnnOperators()};
}

std::vector<Operators> CustomFamilies() {
  return {DetectionOperators(), MediaPipeOperators()};
}

const Operator* FindOperator(const File& file, const schema::Operator& op) {
  static constexpr Operator kOfApplication{.translate = TranslateCustom};
  if (file.FindCustom(op) != nullptr) {
    return &kOfApplication;
  }
  const std::string name = file.OperatorName(op);
  const bool is_custom = file.BuiltinOf(op) == schema::Builtin::CUSTOM;
  for (const Operators family : is_custom ? CustomFamilies() : BuiltinFamilies()) {
    if (const auto found = std::ranges::find(family, name, &Operator::name); found != family.end()) {
      return &*found;
    }
  }
  return nullptr;
}

void RefuseMissingOperators(const File& file, int64_t entry, compose::Refusals& refusals) {
  // Each operator, with the first node that has it.
  std::array<std::map<std::string, std::string>, kLacks.size()> missing;
  std::set<int64_t> seen = {entry};
  std::vector<int64_t> pending = {entry};
  while (!pending.empty()) {
    const schema::Subgraph& subgraph = file.Subgraph(pending.back());
    pending.pop_back();
    for (int64_t place = 0; place < CountOf(subgraph.operators()); ++place) {
      const schema::Operator& op = At(subgraph.operators(), place, "operator");
      try {
        if (FindOperator(file, op) == nullptr) {
          missing[LackOf(file, op)].try_emplace(file.OperatorName(op), NodeName(subgraph, op));
        }
        for (const int64_t called : CalledSubgraphs(op)) {
          file.Subgraph(called);
          if (seen.insert(called).second) {
            pending.push_back(called);
          }
        }
      } catch (const Error& error) {
        Rethrow(error, Format("node {}", Quote(NodeName(subgraph, op))));
      }
    }
  }
  const auto describe = [](const auto& op) { return Format("{} (node {})", op.first, Quote(op.second)); };
  for (size_t lack = 0; lack < kLacks.size(); ++lack) {
    if (!missing[lack].empty()) {
      refusals.Add(Format("{}: {}{}", kLacks[lack].what, Join(missing[lack], describe), kLacks[lack].advice));
    }
  }
}

}  // namespace plait::tflite
