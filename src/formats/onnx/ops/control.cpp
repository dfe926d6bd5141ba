// If, Loop and Scan.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/fail.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/onnx/ops/loop.hpp"
#include "formats/onnx/ops/operators.hpp"

namespace plait::onnx {
namespace {

constexpr auto kMalformed = ErrorCode::kMalformedModel;

void CheckOutputCount(const GraphProto& graph, size_t expected) {
  if (graph.outputs.size() != expected) {
    Fail(kMalformed, "its graph must have {} outputs, and has {}", expected, graph.outputs.size());
  }
}

/// Both branches give their results as the same tensors, so the first is built again if the second has an
/// optional or items where it has none.
Values BothBranches(Node& node) {
  struct WrongGuess {};
  Importer& importer = node.GetImporter();
  GraphBuilder& builder = importer.Builder();
  std::vector<OperandType>& types = importer.Guesses(node.Proto(), 0);
  const auto branch = [&](std::string_view name, bool is_second) {
    const GraphProto& graph = node.Graph(name);
    CheckOutputCount(graph, node.OutputCount());
    return [&, is_second] {
      const Operands results = importer.ImportGraph(graph, {});
      Values tensors;
      bool holds = true;
      for (size_t index = 0; index < results.size(); ++index) {
        const OperandType given = TypeOf(builder, results[index]);
        types.resize(std::max(types.size(), index + 1), given);
        const OperandType before = std::exchange(types[index], Either(types[index], given));
        holds =
            holds && before.is_optional == types[index].is_optional && before.is_void == types[index].is_void;
        std::ranges::copy(Flatten(builder, results[index], types[index], node.Name()),
                          std::back_inserter(tensors));
      }
      if (is_second && !holds) {
        throw WrongGuess();
      }
      return tensors;
    };
  };
  const auto build = [&] {
    return builder.If(node.Input(0), branch("then_branch", false), branch("else_branch", true), node.Name());
  };
  Values tensors;
  try {
    tensors = build();
  } catch (const WrongGuess&) {
    tensors = build();
  }
  std::span<const Value> rest = tensors;
  Operands results;
  for (const OperandType& type : types) {
    results.push_back(Unflatten(type, rest));
  }
  return node.Give(std::move(results));
}

Values If(Node& node) {
  const Value condition = node.Input(0);
  const std::optional<IntList> known = node.IntsOf(condition);
  if (!known || known->size() != 1 || node.ElementOf(condition) != DataType::kBool) {
    return BothBranches(node);
  }
  // The other branch may be written for other shapes, and make no sense for these.
  const bool holds = known->front() != 0;
  node.Graph(holds ? "else_branch" : "then_branch");
  const GraphProto& taken = node.Graph(holds ? "then_branch" : "else_branch");
  CheckOutputCount(taken, node.OutputCount());
  return node.Give(node.GetImporter().ImportGraph(taken, {}));
}

/// Splits a body's outputs into the first `carried` and the scan outputs.
Round RoundOf(Node& node, std::span<const Operand> outputs, size_t carried) {
  return {.carried = {outputs.begin(), outputs.begin() + static_cast<ptrdiff_t>(carried)},
          .scanned = TensorsOf(node, outputs.subspan(carried), "a scan output")};
}

Values Loop(Node& node) {
  const GraphProto& graph = node.Graph("body");
  CountedLoop loop{node.OptionalInput(0), node.OptionalInput(1), node.AnyOperands(2)};
  const size_t carried = loop.initial.size();
  CheckOutputCount(graph, std::max(node.OutputCount(), carried) + 1);
  loop.scan_outputs = std::span(graph.outputs).subspan(1 + carried);
  loop.body = [&](const Round& round) {
    Operands inputs = {{round.counter}, {round.condition}};
    // Some bodies declare these two as lists of one.
    for (size_t index = 0; index < std::min(inputs.size(), graph.inputs.size()); ++index) {
      if (graph.inputs[index].dims.value_or(IntList()).size() == 1) {
        inputs[index].tensor = node.Unsqueeze(inputs[index].tensor, 0);
      }
    }
    inputs.insert(inputs.end(), round.carried.begin(), round.carried.end());
    const Operands outputs = node.GetImporter().ImportGraph(graph, inputs);
    Round next = RoundOf(node, std::span(outputs).subspan(1), carried);
    next.condition = TensorsOf(node, std::span(outputs).first(1), "the condition").front();
    return next;
  };
  return node.Give(BuildLoop(node, loop));
}

class ScanTranslation {
 public:
  explicit ScanTranslation(Node& node)
      : node_(node), graph_(node.Graph("body")), inputs_(node.Inputs(node.Opset() < 9 ? 1 : 0)) {
    const int64_t scanned = node.Int("num_scan_inputs");
    if (scanned < 1 || scanned > std::ssize(inputs_)) {
      Fail(kMalformed, "num_scan_inputs is {}, and it has {} inputs", scanned, inputs_.size());
    }
    states_ = inputs_.size() - scanned;
    CheckOutputCount(graph_, std::max(node.OutputCount(), states_));
    const size_t outputs = graph_.outputs.size() - states_;
    input_directions_ = PerValue(node.Opset() < 9 ? "directions" : "scan_input_directions", scanned);
    input_axes_ = PerValue("scan_input_axes", scanned);
    output_directions_ = PerValue("scan_output_directions", outputs);
    output_axes_ = PerValue("scan_output_axes", outputs);
  }

  Values Translate() { return node_.Opset() < 9 ? ScanEachOfBatch() : Scan(inputs_); }

 private:
  IntList PerValue(std::string_view attribute, size_t count) {
    IntList values = node_.Has(attribute) ? node_.Ints(attribute) : IntList(count);
    if (values.size() != count) {
      Fail(kMalformed, "{} must have {} values, and has {}", attribute, count, values.size());
    }
    if (attribute.ends_with("directions") &&
        std::ranges::any_of(values, [](int64_t value) { return value != 0 && value != 1; })) {
      Fail(kMalformed, "{} must be 0 or 1", attribute);
    }
    return values;
  }

  Value Reverse(Value x, int64_t axis) {
    return node_.Op("Slice",
                    {x, node_.List({-1}), node_.List({-kToEnd}), node_.List({axis}), node_.List({-1})});
  }

  /// The size that these tensors must share, each along its axis.
  Value CommonLength(std::span<const Value> tensors, const IntList& axes) {
    Values rulers;
    for (size_t index = 0; index < tensors.size(); ++index) {
      const Value shape = node_.Concat({node_.Extent(tensors[index], axes[index]), node_.List({0})});
      rulers.push_back(node_.Op("Expand", {node_.Scalar(0, DataType::kBool), shape}));
    }
    // Concat checks the sizes on its other axes, and has nothing to copy.
    return node_.Extent(node_.Concat(rulers, 1), 0);
  }

  Value MoveFirstAxis(Value x, int64_t axis) {
    if (axis == 0) {
      return x;
    }
    const std::optional<int64_t> rank = node_.RankOf(x);
    if (!rank) {
      Fail(ErrorCode::kUnsupported, "scan_output_axes {} is not supported where the rank is unknown", axis);
    }
    if (axis < -*rank || axis >= *rank) {
      Fail(kMalformed, "a scan output of rank {} has no axis {}", *rank, axis);
    }
    IntList perm(*rank);
    std::iota(perm.begin(), perm.end(), 0);
    std::rotate(perm.begin(), perm.begin() + 1, perm.begin() + 1 + (axis + *rank) % *rank);
    return node_.Transpose(x, perm);
  }

  Values Scan(const Values& inputs) {
    const auto first_scanned = inputs.begin() + static_cast<ptrdiff_t>(states_);
    Values scanned(first_scanned, inputs.end());
    for (size_t index = 0; index < scanned.size(); ++index) {
      scanned[index] =
          input_directions_[index] != 0 ? Reverse(scanned[index], input_axes_[index]) : scanned[index];
    }
    const auto body = [&](const Round& round) {
      Operands arguments = round.carried;
      for (size_t index = 0; index < scanned.size(); ++index) {
        arguments.push_back(
            {node_.Op("Gather", {scanned[index], round.counter}, {{"axis", input_axes_[index]}})});
      }
      return RoundOf(node_, node_.GetImporter().ImportGraph(graph_, arguments), states_);
    };
    const CountedLoop loop{.trip_count = CommonLength(scanned, input_axes_),
                           .initial = OperandsOf({inputs.begin(), first_scanned}),
                           .scan_outputs = std::span(graph_.outputs).subspan(states_),
                           .body = body};
    Values outputs = TensorsOf(node_, BuildLoop(node_, loop), "a state");
    for (size_t index = 0; index < output_axes_.size(); ++index) {
      Value& output = outputs[states_ + index];
      output =
          MoveFirstAxis(output_directions_[index] != 0 ? Reverse(output, 0) : output, output_axes_[index]);
    }
    return outputs;
  }

  /// In opset 8 every input and output has a batch axis first.
  Values ScanEachOfBatch() {
    const std::vector<ValueInfoProto> undeclared(graph_.outputs.size());
    const auto body = [&](const Round& round) {
      Values item;
      for (const Value input : inputs_) {
        item.push_back(node_.Op("Gather", {input, round.counter}));
      }
      return Round{.scanned = Scan(item)};
    };
    const CountedLoop loop{.trip_count = CommonLength(inputs_, IntList(inputs_.size())),
                           .scan_outputs = undeclared,
                           .body = body,
                           .number = 1};
    return TensorsOf(node_, BuildLoop(node_, loop), "an output");
  }

  Node& node_;
  const GraphProto& graph_;
  Values inputs_;
  size_t states_ = 0;
  IntList input_directions_;
  IntList input_axes_;
  IntList output_directions_;
  IntList output_axes_;
};

constexpr auto kOperators = std::to_array<Operator>({
    {"If", If},
    {"Loop", Loop},
    {"Scan", [](Node& node) { return ScanTranslation(node).Translate(); }},
});

}  // namespace

Operators ControlOperators() {
  return kOperators;
}

}  // namespace plait::onnx
