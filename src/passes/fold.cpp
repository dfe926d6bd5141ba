#include "graph/infer.hpp"
#include "passes/captures.hpp"
#include "passes/rewriter.hpp"

namespace plait {
namespace {

class Folder {
 public:
  Folder(Graph& graph, const PassContext& context)
      : graph_(graph), rewriter_(graph, context, FoldConstants) {}

  void Run() {
    for (GraphNode& node : rewriter_.TakeNodes()) {
      Visit(std::move(node));
    }
    rewriter_.Finish();
  }

 private:
  void Visit(GraphNode node) {
    if (node.op->Is(kControlFlow)) {
      return VisitControl(std::move(node));
    }
    const GraphNode& kept = rewriter_.Keep(std::move(node));
    if (const auto constants = rewriter_.Fold(kept)) {
      for (size_t i = 0; i < constants->size(); ++i) {
        rewriter_.Replace(kept.outputs[i], (*constants)[i]);
      }
      FreeInputs(kept);
    } else if (kept.op->view != nullptr) {
      const ValueId view = kept.outputs[0];
      rewriter_.Replace(view, rewriter_.FoldQuantizedView(kept).value_or(view));
    }
  }

  /// At once, or a model whose weights all get transposed would have them twice by the end of the pass.
  void FreeInputs(const GraphNode& folded) {
    rewriter_.Release(folded.inputs);
    for (const ValueId id : folded.inputs) {
      if (id != kNoValue && rewriter_.Uses(id) == 0) {
        graph_.values[id].data = nullptr;
      }
    }
  }

  void VisitControl(GraphNode node) {
    const auto condition = AllKnown(ContentsOf(rewriter_.ValueOf(rewriter_.Current(node.inputs[0]))));
    if (!node.IsLoop() && condition && condition->size() == 1) {
      return Inline(node, std::move(node.bodies[condition->front() != 0 ? 0 : 1]));
    }
    // A captured constant moves inside, where it can be folded and packed.
    RemoveCaptures(node, [&](ValueId outer, size_t position) {
      const GraphValue& value = rewriter_.ValueOf(rewriter_.Current(outer));
      if (value.IsConstant()) {
        std::ranges::for_each(node.bodies, [&](Graph& body) { body.values[body.inputs[position]] = value; });
      }
      return value.IsConstant();
    });
    rewriter_.Keep(std::move(node));
  }

  void Inline(const GraphNode& node, Graph branch) {
    const auto first = static_cast<ValueId>(graph_.values.size());
    const auto move_out = [&](ValueId& id) { id += id != kNoValue ? first : 0; };
    std::ranges::move(branch.values, std::back_inserter(graph_.values));
    for (GraphNode& inner : branch.nodes) {
      std::ranges::for_each(inner.inputs, move_out);
      std::ranges::for_each(inner.outputs, move_out);
      rewriter_.Retain(inner.inputs);
    }
    std::ranges::for_each(branch.outputs, move_out);
    rewriter_.Retain(branch.outputs);
    for (size_t i = 0; i < branch.inputs.size(); ++i) {
      rewriter_.Replace(first + branch.inputs[i], node.inputs[i + 1]);
    }
    for (GraphNode& inner : branch.nodes) {
      Visit(std::move(inner));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      rewriter_.Replace(node.outputs[i], branch.outputs[i]);
    }
  }

  Graph& graph_;
  Rewriter rewriter_;
};

}  // namespace

void FoldConstants(Graph& graph, const PassContext& context) {
  Folder(graph, context).Run();
  // The folded nodes name constants that are gone.
  RemoveDeadCode(graph, context);
}

void DequantizeWeights(Graph& graph, const PassContext& context) {
  PassContext to_the_end = context;
  to_the_end.dequantizes_weights = true;
  FoldConstants(graph, to_the_end);
}

}  // namespace plait
