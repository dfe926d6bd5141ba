#include "formats/onnx/ops/loop.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "formats/compose/sizes.hpp"
#include "formats/onnx/importer.hpp"

namespace plait::onnx {
namespace {

void Append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

/// A sum that starts from a scalar, or a result that starts empty, is apt to take another rank.
bool IsPlaceholder(const ValueType& type) {
  return type.dims && (type.dims->empty() || std::ranges::count(*type.dims, Dim(0)) != 0);
}

/// The primitive carries the counter, the condition, the tensors of each carried operand, and for each scan
/// output a table with a row for each round, and the shape of one round's tensor.
///
/// Build() and Step() are on the stack once for each level of nesting, so their larger parts are not inlined.
class LoopBuilder {
 public:
  LoopBuilder(Node& node, const CountedLoop& loop)
      : node_(node),
        builder_(node.GetImporter().Builder()),
        loop_(loop),
        carried_(node.GetImporter().Guesses(node.Proto(), 2 * loop.number)),
        scanned_(node.GetImporter().Guesses(node.Proto(), 2 * loop.number + 1)) {
    for (size_t index = 0; index < loop.initial.size(); ++index) {
      const OperandType type = TypeOf(builder_, loop.initial[index]);
      carried_.resize(std::max(carried_.size(), index + 1), type);
      carried_[index] = Either(carried_[index], type);
    }
    scanned_.resize(loop.scan_outputs.size());
  }

  Operands Build() {
    const size_t refusals = node_.GetImporter().RefusalCount();
    while (true) {
      try {
        const Values initial = Initial();
        return Results(builder_.Loop(
            GoesOn(initial), initial, [&](const Values& state) { return Step(state); }, node_.Name()));
      } catch (const WrongGuess&) {
        // Each guess is wider than the last, so this ends.
        node_.GetImporter().ForgetRefusalsFrom(refusals);
      }
    }
  }

 private:
  enum : size_t { kCounter, kCondition, kOwnValues };
  struct WrongGuess {};

  Value True() { return node_.Scalar(1, DataType::kBool); }

  /// The primitive keeps ranks, so a tensor whose rank may change goes round as its elements and its shape.
  bool ChangesRank(size_t index) const {
    const OperandType& type = carried_[index];
    return !type.is_sequence && !type.is_optional && !type.tensor.dims;
  }

  Values Carry(const Operands& operands) {
    Values tensors;
    for (size_t index = 0; index < operands.size(); ++index) {
      Append(tensors, ChangesRank(index) ? Spread(operands[index].tensor)
                                         : Flatten(builder_, operands[index], carried_[index], node_.Name()));
    }
    return tensors;
  }

  Operands TakeCarried(std::span<const Value>& tensors) {
    Operands operands;
    for (size_t index = 0; index < carried_.size(); ++index) {
      if (ChangesRank(index)) {
        operands.push_back({node_.Reshape(tensors[0], tensors[1])});
        tensors = tensors.subspan(2);
      } else {
        operands.push_back(Unflatten(carried_[index], tensors));
      }
    }
    return operands;
  }

  Values Spread(Value x) { return {node_.Reshape(x, node_.List({-1})), node_.Op("Shape", {x})}; }

  [[gnu::noinline]] Values Initial() {
    Values state = {node_.Scalar(0, DataType::kInt64),
                    loop_.condition ? node_.AsScalar(loop_.condition) : True()};
    Append(state, Carry(loop_.initial));
    for (const OperandType& type : scanned_) {
      Append(state, {node_.Op("Expand", {node_.Scalar(0, type.tensor.element), node_.List({0, 0})}),
                     node_.List({})});
    }
    return state;
  }

  Value GoesOn(const Values& state) {
    if (!loop_.trip_count) {
      return loop_.condition ? state[kCondition] : True();
    }
    const Value has_trips = node_.Op("Less", {state[kCounter], node_.AsScalar(loop_.trip_count)});
    return loop_.condition ? node_.Op("And", {has_trips, state[kCondition]}) : has_trips;
  }

  /// Returns whether the round was built on guesses that hold for what it gave.
  bool Learn(const Round& round) {
    bool holds = true;
    for (size_t index = 0; index < carried_.size(); ++index) {
      const OperandType given = TypeOf(builder_, round.carried[index]);
      OperandType wider = Either(carried_[index], given);
      const bool is_plain = !wider.is_sequence && !wider.is_optional;
      // A rank that is merely unknown is taken to stay, and the plan checks that. The builder sees to sizes.
      const bool may_stay = !given.tensor.dims && !IsPlaceholder(carried_[index].tensor);
      if (is_plain && carried_[index].tensor.dims && (wider.tensor.dims || may_stay)) {
        continue;
      }
      holds = holds && wider == carried_[index];
      carried_[index] = std::move(wider);
    }
    for (size_t index = 0; index < scanned_.size(); ++index) {
      const ValueType given = node_.TypeOf(round.scanned[index]);
      holds = holds && given.element == scanned_[index].tensor.element;
      scanned_[index].tensor = given;
    }
    return holds;
  }

  /// The table doubles when it is full. In all other rounds it keeps its shape, so they share a plan and
  /// write in place.
  Value Record(Value table, Value counter, Value row) {
    constexpr int64_t kFirstRows = 16;
    const Value rows = node_.Extent(table, 0);
    const auto grow = [&] {
      const Value width = node_.Extent(row, 0);
      const Value more = node_.Concat({node_.Op("Max", {rows, node_.List({kFirstRows})}), width});
      return Values{node_.Concat({node_.Reshape(table, node_.Concat({rows, width})),
                                  node_.Op("Expand", {node_.Like(0, row), more})})};
    };
    const Value has_room = node_.Op("Less", {counter, rows});
    const Values roomy = builder_.If(
        has_room, [&] { return Values{table}; }, grow, node_.Name());
    return node_.Op("ScatterND", {roomy[0], node_.Unsqueeze(counter, 0), row});
  }

  Values Step(const Values& state) {
    std::span<const Value> rest = std::span(state).subspan(kOwnValues);
    const Round round = loop_.body({state[kCounter], state[kCondition], TakeCarried(rest)});
    return Next(state, rest, round);
  }

  /// `rest` is the part of `state` for scan outputs.
  [[gnu::noinline]] Values Next(const Values& state, std::span<const Value> rest, const Round& round) {
    if (!Learn(round)) {
      throw WrongGuess();
    }
    last_round_ = round.carried;
    Values next = {node_.Op("Add", {state[kCounter], node_.Like(1, state[kCounter])}),
                   round.condition ? node_.AsScalar(round.condition) : state[kCondition]};
    Append(next, Carry(round.carried));
    for (size_t index = 0; index < scanned_.size(); ++index) {
      const Values spread = Spread(round.scanned[index]);
      Append(next, {Record(rest[2 * index], state[kCounter], spread[0]), spread[1]});
    }
    next.insert(next.begin(), GoesOn(next));
    return next;
  }

  [[gnu::noinline]] Operands Results(const Values& last) {
    std::span<const Value> rest = std::span(last).subspan(kOwnValues);
    Operands results = TakeCarried(rest);
    for (size_t index = 0; index < results.size(); ++index) {
      // An output has the type of the body's, which may have taken the value out of its optional.
      results[index] = last_round_[index].presence ? results[index] : ContentOf(node_, results[index]);
    }
    for (size_t index = 0; index < scanned_.size(); ++index) {
      results.push_back({Stack(index, last[kCounter], rest[2 * index], rest[2 * index + 1])});
    }
    return results;
  }

  Value Stack(size_t output, Value rounds, Value table, Value round_shape) {
    Values shape = {node_.Unsqueeze(rounds, 0)};
    const Value elements = node_.Op("Slice", {table, node_.List({0}), shape[0], node_.List({0})});
    const std::optional<Dims>& dims = scanned_[output].tensor.dims;
    if (!dims) {
      return node_.Reshape(elements, node_.Concat({shape[0], round_shape}));
    }
    IntList declared = loop_.scan_outputs[output].dims.value_or(IntList());
    declared.resize(dims->size());
    std::ranges::replace_if(
        declared, [](int64_t size) { return size < 0; }, 0);
    const Value sizes = node_.Concat({round_shape, node_.List(declared)});
    for (int64_t axis = 0; axis < std::ssize(*dims); ++axis) {
      const Dim dim = (*dims)[axis];
      shape.push_back(dim.IsKnown() ? node_.List({dim.Size()})
                                    : node_.Op("Gather", {sizes, node_.List({axis})}));
    }
    return node_.Reshape(elements, node_.Concat(shape));
  }

  Node& node_;
  GraphBuilder& builder_;
  const CountedLoop& loop_;
  std::vector<OperandType>& carried_;
  std::vector<OperandType>& scanned_;
  Operands last_round_;
};

}  // namespace

Operands BuildLoop(Node& node, const CountedLoop& loop) {
  return LoopBuilder(node, loop).Build();
}

Operand ContentOf(Node& node, Operand optional) {
  const Value presence = std::exchange(optional.presence, {});
  if (!presence || node.IntsOf(presence) == IntList{1}) {
    return optional;
  }
  Operand content = Pack(node.GetImporter().Builder(), std::move(optional), node.Name());
  Value& tensor = content.item_shapes ? content.item_shapes : content.tensor;
  tensor = Require(node, tensor, presence, "the optional is absent");
  content.is_void = content.is_void && content.item_type;
  return content;
}

Values TensorsOf(Node& node, std::span<const Operand> operands, std::string_view what) {
  Values tensors;
  for (const Operand& operand : operands) {
    if (!operand.IsTensor()) {
      Fail(ErrorCode::kMalformedModel, "{} must be a tensor, and is {}", what,
           ToString(TypeOf(node.GetImporter().Builder(), operand)));
    }
    tensors.push_back(operand.tensor);
  }
  return tensors;
}

Operands OperandsOf(const Values& tensors) {
  Operands operands;
  for (const Value tensor : tensors) {
    operands.push_back({tensor});
  }
  return operands;
}

}  // namespace plait::onnx
