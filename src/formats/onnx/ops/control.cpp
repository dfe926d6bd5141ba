// If and Loop.
#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

void CheckOutputCount(const GraphProto& graph, size_t expected) {
  if (graph.outputs.size() != expected) {
    Fail(ErrorCode::kMalformedModel, "its graph must have {} outputs, and has {}", expected,
         graph.outputs.size());
  }
}

Values If(Node& node) {
  Importer& importer = node.GetImporter();
  const auto branch = [&](std::string_view name) {
    const GraphProto& graph = node.Graph(name);
    CheckOutputCount(graph, node.OutputCount());
    return [&] { return importer.ImportGraph(graph, {}); };
  };
  return importer.Builder().If(node.Input(0), branch("then_branch"), branch("else_branch"), node.Name());
}

/// ONNX's Loop on the primitive, which has no counter and no scan outputs. It carries:
///   the counter, the body's own condition, the body's carried values,
///   and for each scan output its elements so far, end to end, and the shape of one step's.
class LoopTranslation {
 public:
  explicit LoopTranslation(Node& node)
      : node_(node),
        importer_(node.GetImporter()),
        body_(node.Graph("body")),
        trip_count_(node.OptionalInput(0)),
        condition_(node.OptionalInput(1)),
        initial_({node.Scalar(0, DataType::kInt64), condition_ ? node.AsScalar(condition_) : True()}) {
    std::ranges::copy(node.Inputs(2), std::back_inserter(initial_));
    CheckOutputCount(body_, std::max(node.OutputCount(), initial_.size() - kOwnValues) + 1);
  }

  Values Translate() {
    Values carried = initial_;
    for (size_t output = FirstScanOutput(); output < body_.outputs.size(); ++output) {
      carried.push_back(node_.Op("Expand", {node_.Scalar(0, ElementOfOutput(output)), node_.List({0})}));
      carried.push_back(node_.List({}));
    }
    const Values last = importer_.Builder().Loop(
        GoesOn(carried), carried, [&](const Values& state) { return Step(state); }, node_.Name());
    Values results(last.begin() + kOwnValues, last.begin() + std::ssize(initial_));
    for (size_t output = FirstScanOutput(); output < body_.outputs.size(); ++output) {
      results.push_back(Stack(last, output));
    }
    return results;
  }

 private:
  enum : size_t { kCounter, kCondition, kOwnValues };

  Value True() { return node_.Scalar(1, DataType::kBool); }
  size_t FirstScanOutput() const { return initial_.size() - 1; }
  /// Where the elements of a scan output are among the carried values. Its shape is next.
  size_t SlotOf(size_t output) const { return initial_.size() + 2 * (output - FirstScanOutput()); }

  Value GoesOn(const Values& state) {
    const Value holds = condition_ ? state[kCondition] : True();
    if (!trip_count_) {
      return holds;
    }
    const Value has_trips = node_.Op("Less", {state[kCounter], node_.AsScalar(trip_count_)});
    return condition_ ? node_.Op("And", {has_trips, holds}) : has_trips;
  }

  Values ImportBody(const Values& state) {
    Values inputs(state.begin(), state.begin() + std::ssize(initial_));
    // Some bodies declare these two as lists of one.
    for (size_t index = 0; index < std::min<size_t>(kOwnValues, body_.inputs.size()); ++index) {
      if (body_.inputs[index].dims.value_or(IntList()).size() == 1) {
        inputs[index] = node_.Unsqueeze(inputs[index], 0);
      }
    }
    return importer_.ImportGraph(body_, inputs);
  }

  Values Step(const Values& state) {
    const Values outputs = ImportBody(state);
    Values next = {node_.Op("Add", {state[kCounter], node_.Like(1, state[kCounter])}),
                   node_.AsScalar(outputs[0])};
    next.insert(next.end(), outputs.begin() + 1, outputs.begin() + static_cast<ptrdiff_t>(FirstScanOutput()));
    for (size_t output = FirstScanOutput(); output < outputs.size(); ++output) {
      next.push_back(node_.Concat({state[SlotOf(output)], node_.Reshape(outputs[output], node_.List({-1}))}));
      next.push_back(node_.Op("Shape", {outputs[output]}));
    }
    next.insert(next.begin(), GoesOn(next));
    return next;
  }

  // The builder needs this before it builds the body, and files may leave it out or get it wrong. So the body
  // is built on trial and dropped. The importer remembers the types, or nested Loops would take exponential
  // time.
  DataType ElementOfOutput(size_t output) {
    struct TrialEnded {};
    if (importer_.OutputTypes(body_) == nullptr) {
      try {
        importer_.Builder().Loop(True(), initial_, [&](const Values& state) -> Values {
          ImportBody(state);
          throw TrialEnded();
        });
      } catch (const TrialEnded&) {
      }
    }
    return importer_.OutputTypes(body_)->at(output).element;
  }

  Value Stack(const Values& last, size_t output) {
    const Value elements = last[SlotOf(output)];
    const Value step_shape = last[SlotOf(output) + 1];
    Values shape = {node_.Unsqueeze(last[kCounter], 0)};
    const std::optional<Dims> dims = importer_.OutputTypes(body_)->at(output).dims;
    if (!dims) {
      return node_.Reshape(elements, node_.Concat({shape[0], step_shape}));
    }
    // After no step at all there is no shape to go by: a size is then the one that the file declares, or 0.
    IntList declared = body_.outputs[output].dims.value_or(IntList());
    declared.resize(dims->size());
    std::ranges::replace_if(
        declared, [](int64_t size) { return size < 0; }, 0);
    const Value sizes = node_.Concat({step_shape, node_.List(declared)});
    for (int64_t axis = 0; axis < std::ssize(*dims); ++axis) {
      const Dim dim = (*dims)[axis];
      shape.push_back(dim.IsKnown() ? node_.List({dim.Size()})
                                    : node_.Op("Gather", {sizes, node_.List({axis})}));
    }
    return node_.Reshape(elements, node_.Concat(shape));
  }

  Node& node_;
  Importer& importer_;
  const GraphProto& body_;
  Value trip_count_;
  Value condition_;
  Values initial_;
};

constexpr auto kOperators = std::to_array<Operator>({
    {"If", If},
    {"Loop", [](Node& node) { return LoopTranslation(node).Translate(); }},
});

}  // namespace

Operators ControlOperators() {
  return kOperators;
}

}  // namespace plait::onnx
