#include <algorithm>
#include <unordered_map>

#include "passes/rewriter.hpp"

namespace plait {
namespace {

constexpr DataType kWide = DataType::kFloat32;

class Widener {
 public:
  Widener(Graph& graph, const PassContext& context)
      : graph_(graph), narrow_types_(context.widened_types), rewriter_(graph, context, WidenFloats) {}

  void Run() {
    rewriter_.ForEachNode([&](GraphNode node) { Visit(std::move(node)); });
  }

 private:
  bool IsNarrow(ValueId id) const {
    return id != kNoValue && std::ranges::count(narrow_types_, rewriter_.TypeOf(id).element) != 0;
  }

  ValueId Cast(ValueId value, DataType type, const std::string& name) {
    return rewriter_.Emit("Cast", {value}, {{"to", static_cast<int64_t>(type)}}, name);
  }

  /// The value as the model has it, rounding included.
  ValueId Exact(ValueId narrow, const std::string& name) {
    const auto [entry, is_new] = exact_.try_emplace(narrow);
    if (is_new) {
      entry->second = Cast(narrow, kWide, name);
    }
    return entry->second;
  }

  /// For the casts around a formula in f32, whose rounding the model did not ask for.
  void Elide(ValueId from, ValueId to) {
    if (IsNarrow(to) && rewriter_.TypeOf(from).element == kWide) {
      unrounded_[to] = from;
    } else if (rewriter_.TypeOf(to).element == kWide && unrounded_.contains(from)) {
      rewriter_.Replace(to, unrounded_.at(from));
    }
  }

  void Visit(GraphNode node) {
    if (node.op->custom != nullptr) {
      return;
    }
    if (node.attributes.Find("elidable") != nullptr && node.attributes.Int("elidable") != 0) {
      Elide(node.inputs[0], node.outputs[0]);
      return;
    }
    const auto is_narrow = [&](ValueId id) { return IsNarrow(id); };
    const bool needs_no_kernel = node.op->view != nullptr || node.op->Is(kReadsShapeOnly);
    // An operator that is told its output's type converts, and would convert something else.
    const bool converts = std::get_if<int64_t>(node.attributes.Find("to")) != nullptr;
    if (!std::ranges::any_of(node.inputs, is_narrow) || converts ||
        (needs_no_kernel && !unrounded_.contains(node.inputs[0]))) {
      return;
    }
    // A comparison, an index or a size could flip on the digits that the model's own type does not have.
    const bool is_smooth =
        needs_no_kernel || (std::ranges::all_of(node.outputs, is_narrow) && !node.op->Is(kDiscontinuous));
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      ValueId& input = node.inputs[index];
      const auto found = unrounded_.find(input);
      if (is_smooth && !node.op->shape_inputs.Contains(index) && found != unrounded_.end()) {
        input = found->second;
      } else if (IsNarrow(input)) {
        input = Exact(input, node.name);
      }
    }
    const std::vector<ValueId> outputs = node.outputs;
    std::ranges::generate(node.outputs, [&] { return graph_.AddValue({}); });
    const GraphNode wide = rewriter_.Keep(std::move(node));
    for (size_t index = 0; index < outputs.size(); ++index) {
      const DataType type = rewriter_.TypeOf(outputs[index]).element;
      ValueId result = wide.outputs[index];
      if (type != rewriter_.TypeOf(result).element) {
        result = Cast(result, type, wide.name);
        unrounded_[result] = wide.outputs[index];
      }
      rewriter_.Replace(outputs[index], result);
    }
  }

  Graph& graph_;
  std::span<const DataType> narrow_types_;
  Rewriter rewriter_;
  std::unordered_map<ValueId, ValueId> exact_;
  std::unordered_map<ValueId, ValueId>
      unrounded_;  ///< For a narrow result, the wide one that it is cast from.
};

}  // namespace

void WidenFloats(Graph& graph, const PassContext& context) {
  if (!context.widened_types.empty()) {
    Widener(graph, context).Run();
  }
}

}  // namespace plait
