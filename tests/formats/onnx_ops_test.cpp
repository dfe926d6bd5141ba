// Single ONNX nodes against values worked out from the specification.
#include <cmath>
#include <limits>
#include <numeric>

#include "formats/onnx_writer.hpp"
#include "formats/run.hpp"
#include "support/catch.hpp"

namespace plait::test::onnx {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr DataType kI64 = DataType::kInt64;

using Numbers = std::vector<double>;

Array Row(const Numbers& values, DataType type = DataType::kFloat32) {
  return {{std::ssize(values)}, values, type};
}
Array List(const Numbers& values) {
  return Row(values, kI64);
}
Array Bools(const Numbers& values) {
  return Row(values, DataType::kBool);
}
Array Scalar(double value, DataType type = DataType::kFloat32) {
  return {{}, {value}, type};
}
/// 0, 1, 2 and so on.
Array Count(const Shape& shape) {
  Array array{shape, Numbers(shape.Elements())};
  std::iota(array.values.begin(), array.values.end(), 0);
  return array;
}

struct Case {
  std::string op;
  std::vector<std::optional<Array>> inputs;
  std::vector<Attribute> attributes;
  Arrays outputs;
  int64_t opset = 24;
};

/// How much the importer is told of a node's inputs. It composes differently for each.
enum class Known { kConstants, kShapes, kRanks, kNoFirstRank };

void AddInput(GraphProto& graph, const std::string& name, const Array& array, Known known, bool is_first) {
  const Element element = array.type == kI64 ? kInt64 : array.type == DataType::kBool ? kBool : kFloat;
  const Ints dims(array.shape.begin(), array.shape.end());
  if (known == Known::kConstants && !is_first) {
    graph.Initializer(name, element == kFloat
                                ? FloatTensor(dims, {array.values.begin(), array.values.end()})
                                : IntTensor(dims, {array.values.begin(), array.values.end()}, element));
  } else if (known == Known::kNoFirstRank && is_first) {
    graph.Input(name, std::nullopt, element);
  } else {
    graph.Input(name, known == Known::kRanks ? Ints(dims.size(), -1) : dims, element);
  }
}

void CheckCase(const Case& test, Known known) {
  GraphProto graph;
  Names inputs;
  Arrays fed;
  for (const std::optional<Array>& input : test.inputs) {
    const bool is_first = inputs.empty();
    inputs.push_back(input ? "x" + std::to_string(inputs.size()) : "");
    if (input) {
      AddInput(graph, inputs.back(), *input, known, is_first);
    }
    if (input && (is_first || known != Known::kConstants)) {
      fed.push_back(*input);
    }
  }
  Names outputs;
  while (outputs.size() < test.outputs.size()) {
    graph.Output(outputs.emplace_back("y" + std::to_string(outputs.size())));
  }
  CheckOutputs(graph.Node(test.op, inputs, outputs, test.attributes).Import(test.opset), fed, test.outputs);
}

void CheckCases(const std::vector<Case>& cases) {
  for (size_t index = 0; index < cases.size(); ++index) {
    for (const Known known : {Known::kConstants, Known::kShapes, Known::kRanks, Known::kNoFirstRank}) {
      CAPTURE(index, cases[index].op, known);
      CHECK_NOTHROW(CheckCase(cases[index], known));
    }
  }
}

TEST_CASE("ONNX arithmetic and logic") {
  CheckCases({
      {"Sum", {Row({1, 2}), Scalar(10), Row({100, 200})}, {}, {Row({111, 212})}},
      {"Mean", {Row({1, 2}), Row({3, 6})}, {}, {Row({2, 4})}},
      {"Max", {Row({1, 5}), Row({3, 2}), Scalar(4)}, {}, {Row({4, 5})}},
      {"Min", {Row({1, 5})}, {}, {Row({1, 5})}},
      {"Reciprocal", {Row({4, -0.5})}, {}, {Row({0.25, -2})}},
      {"Mod", {List({7, -7, 7, -7, -6}), List({3, 3, -3, -3, 3})}, {}, {List({1, 2, -2, -1, 0})}},
      {"Mod", {List({7, -7, 7, -7}), List({3, 3, -3, -3})}, {{"fmod", 1}}, {List({1, -1, 1, -1})}},
      {"Round",
       {Row({0.5, 1.5, 2.5, -1.5, -2.5, 2.6, -0.2, kInf})},
       {},
       {Row({0, 2, 2, -2, -2, 3, 0, kInf})}},
      {"Sign", {Row({-3, 0, 0.1, kNaN})}, {}, {Row({-1, 0, 1, kNaN})}},
      {"Greater", {Row({1, 2, 3, kNaN}), Scalar(2)}, {}, {Bools({0, 0, 1, 0})}},
      {"GreaterOrEqual", {Row({1, 2, 3, kNaN}), Scalar(2)}, {}, {Bools({0, 1, 1, 0})}},
      {"IsNaN", {Row({kInf, kNaN})}, {}, {Bools({0, 1})}},
      {"IsInf", {Row({kInf, -kInf, kNaN, 1})}, {{"detect_negative", 0}}, {Bools({1, 0, 0, 0})}},
      {"Where", {Bools({1, 0}), Scalar(5), Row({1, 2})}, {}, {Row({5, 2})}},
      {"Cast", {Row({-1.7, 2.9})}, {{"to", int{kInt64}}}, {List({-1, 2})}},
      {"Cast", {Row({-8.9, 7.9, -0.5})}, {{"to", int{kInt4}}}, {Row({-8, 7, 0}, DataType::kInt4)}},
      {"CastLike", {Row({0, 0.5}), Bools({1})}, {}, {Bools({0, 1})}},
      {"Dropout", {Row({1, 2}), Scalar(0.5)}, {}, {Row({1, 2}), Bools({1, 1})}},
  });
}

TEST_CASE("ONNX activations") {
  const Array x = Row({-2, 0.5, 3});
  CheckCases({
      {"Clip", {x}, {{"min", 0.0}, {"max", 1.0}}, {Row({0, 0.5, 1})}, 7},
      {"Clip", {x, {}, Scalar(1)}, {}, {Row({-2, 0.5, 1})}},
      {"Clip", {x, Scalar(2), Scalar(1)}, {}, {Row({1, 1, 1})}},
      {"Clip", {List({-2, 3}), Scalar(0, kI64)}, {}, {List({0, 3})}},
      {"PRelu", {x, Row({0.5})}, {}, {Row({-1, 0.5, 3})}},
      {"PRelu", {Row({-2, -2, 3}), Row({0.5, 2, 9})}, {}, {Row({-1, -4, 3})}},
      {"LeakyRelu", {x}, {}, {Row({-0.02, 0.5, 3})}},
      {"HardSigmoid", {x}, {}, {Row({0.1, 0.6, 1})}},
      {"Elu", {x}, {{"alpha", 2.0}}, {Row({-1.729329, 0.5, 3})}},
      {"Celu", {x}, {{"alpha", 2.0}}, {Row({-1.264241, 0.5, 3})}},
      {"Selu", {x}, {}, {Row({-1.520166, 0.525350, 3.152103})}},
      {"Softplus", {Row({-200, 0, 200})}, {}, {Row({0, 0.693147, 200})}},
      {"Softsign", {x}, {}, {Row({-0.666667, 0.333333, 0.75})}},
      {"Mish", {x}, {}, {Row({-0.252501, 0.375245, 2.986535})}},
      {"Swish", {x}, {{"alpha", 2.0}}, {Row({-0.035972, 0.365529, 2.992582})}},
      {"ThresholdedRelu", {x}, {{"alpha", 0.5}}, {Row({0, 0, 3})}},
      {"Gelu", {x}, {}, {Row({-0.045500, 0.345731, 2.995950})}},
      {"Gelu", {x}, {{"approximate", "tanh"}}, {Row({-0.045402, 0.345714, 2.996363})}},
  });
}

TEST_CASE("ONNX constants and shapes") {
  // The nearest that a double comes to the ends of int64 without passing them.
  constexpr double kFar = 0x1p63 - 1024;
  CheckCases({
      {"Constant", {}, {{"value_int", 3}}, {Scalar(3, kI64)}},
      {"Constant", {}, {{"value_floats", Floats{1, 2}}}, {Row({1, 2})}},
      {"ConstantOfShape", {List({2})}, {{"value", IntTensor({1}, {7})}}, {List({7, 7})}},
      {"ConstantOfShape", {List({})}, {}, {Scalar(0)}},
      {"Range", {Scalar(5), Scalar(0), Scalar(-2)}, {}, {Row({5, 3, 1})}},
      {"Shape", {Count({2, 3, 4})}, {{"start", -2}}, {List({3, 4})}},
      {"Reshape", {Count({2, 3}), List({0, 1, -1})}, {}, {Count({2, 1, 3})}},
      {"Reshape", {Count({2, 0}), List({0, 5})}, {{"allowzero", 1}}, {Count({0, 5})}},
      {"Flatten", {Count({2, 3, 4})}, {{"axis", -1}}, {Count({6, 4})}},
      {"Squeeze", {Count({1, 2, 1})}, {}, {Count({2})}},
      {"Squeeze", {Count({1, 2, 1})}, {{"axes", Ints{-1}}}, {Count({1, 2})}, 11},
      {"Unsqueeze", {Count({2}), List({2, 0})}, {}, {Count({1, 2, 1})}},
      {"Transpose", {Count({2, 2})}, {}, {{{2, 2}, {0, 2, 1, 3}}}},
      {"Slice", {Count({2, 3}), List({1, 1}), List({2, kFar})}, {}, {{{1, 2}, {4, 5}}}},
      {"Slice", {Count({3}), List({-1}), List({-0x1p63}), {}, List({-1})}, {}, {Row({2, 1, 0})}},
      {"Slice", {Count({3}), List({-1}), List({kFar}), {}, List({-1})}, {}, {Row({})}},
      {"Slice", {Count({4})}, {{"starts", Ints{1}}, {"ends", Ints{-1}}}, {Row({1, 2})}, 9},
      {"Split", {Count({5})}, {{"num_outputs", 3}}, {Row({0, 1}), Row({2, 3}), Row({4})}},
      {"Split", {Count({3}), List({1, 0, 2})}, {{"axis", -1}}, {Row({0}), Row({}), Row({1, 2})}},
      {"Split", {Count({3})}, {{"split", Ints{2, 1}}}, {Row({0, 1}), Row({2})}, 11},
  });
}

TEST_CASE("ONNX data movement") {
  CheckCases({
      {"Gather", {Count({4}), List({-1, 1})}, {}, {Row({3, 1})}},
      {"Concat", {Row({1}), Row({}), Row({2})}, {{"axis", -1}}, {Row({1, 2})}},
      {"Pad", {Row({1, 2})}, {{"pads", Ints{1, 0}}, {"value", 9.0}}, {Row({9, 1, 2})}, 10},
      {"Pad",
       {Count({1, 3}), List({0, 2}), {}, List({-1})},
       {{"mode", "reflect"}},
       {{{1, 5}, {0, 1, 2, 1, 0}}}},
      {"Resize",
       {Count({20}), {}, {}, List({6})},
       {{"nearest_mode", "round_prefer_ceil"}},
       {Row({1, 5, 8, 11, 15, 18})}},
      {"Resize",
       {Count({2, 1, 1}), {}, Row({2})},
       {{"mode", "linear"}, {"axes", Ints{0}}},
       {{{4, 1, 1}, {0, 0.25, 0.75, 1}}}},
      {"Resize",
       {Count({9}), {}, Row({1.0 / 3})},
       {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}},
       {Row({0, 3, 6})}},
      {"Resize", {Count({1, 4}), Row({2, 0.6})}, {}, {{{2, 2}, {0, 2, 0, 2}}}, 10},
      {"Upsample", {Count({2})}, {{"mode", "linear"}, {"scales", Floats{2}}}, {Row({0, 0.5, 1, 1})}, 7},
      {"NonZero", {Array{{2, 2}, {0, 0.5, -1, 0}}}, {}, {{{2, 2}, {0, 1, 1, 0}, kI64}}},
      {"Trilu", {Count({2, 3}), Scalar(1, kI64)}, {}, {{{2, 3}, {0, 1, 2, 0, 0, 5}}}},
      {"Trilu", {Count({2, 3})}, {{"upper", 0}}, {{{2, 3}, {0, 0, 0, 3, 4, 0}}}},
      {"Tile", {Count({2, 1}), List({2, 2})}, {}, {{{4, 2}, {0, 0, 1, 1, 0, 0, 1, 1}}}},
      {"DepthToSpace", {Count({1, 8, 1, 1})}, {{"blocksize", 2}}, {{{1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7}}}},
      {"DepthToSpace", {Count({1, 8, 1, 1})}, {{"blocksize", 2}, {"mode", "CRD"}}, {Count({1, 2, 2, 2})}},
      {"SpaceToDepth", {Count({1, 2, 2, 2})}, {{"blocksize", 2}}, {{{1, 8, 1, 1}, {0, 4, 1, 5, 2, 6, 3, 7}}}},
  });
}

TEST_CASE("ONNX reductions") {
  const Array x = Count({2, 2});
  const Attribute drop("keepdims", 0);
  CheckCases({
      {"ReduceSum", {Count({2, 0}), List({1})}, {drop}, {Row({0, 0})}},
      {"ReduceSum", {x}, {{"noop_with_empty_axes", 1}}, {x}},
      {"ReduceSum", {x, List({})}, {{"noop_with_empty_axes", 1}, drop}, {x}},
      {"ReduceSum", {x, List({})}, {drop}, {Scalar(6)}, 13},
      {"ReduceMean", {x}, {{"axes", Ints{-1}}}, {{{2, 1}, {0.5, 2.5}}}, 17},
      {"ReduceMax", {Bools({0, 1})}, {drop}, {Scalar(1, DataType::kBool)}},
      {"ReduceL1", {Row({3, -4})}, {}, {Row({7})}},
      {"ReduceL2", {List({3, -4})}, {}, {List({5})}},
      {"ReduceSumSquare", {x}, {{"noop_with_empty_axes", 1}}, {{{2, 2}, {0, 1, 4, 9}}}},
      {"ReduceLogSum", {x}, {drop}, {Scalar(std::log(6))}},
      {"ReduceLogSumExp",
       {Array{{2, 2}, {100, 100, -kInf, -kInf}}, List({1})},
       {drop},
       {Row({100.693147, -kInf})}},
      {"GlobalAveragePool", {Count({1, 2, 2, 2})}, {}, {{{1, 2, 1, 1}, {1.5, 5.5}}}},
      {"GlobalMaxPool", {Count({1, 2, 3})}, {}, {{{1, 2, 1}, {2, 5}}}},
      {"ArgMax", {Array{{2, 2}, {7, 1, 7, kNaN}}}, {drop}, {List({0, 1})}},
      {"ArgMin", {Array{{1, 3}, {1, 1, 2}}}, {{"axis", -1}, {"select_last_index", 1}}, {{{1, 1}, {1}, kI64}}},
  });
}

TEST_CASE("ONNX normalisation") {
  const Array x = {{1, 2, 2}, {1, 3, 2, 6}};
  const Array logs = {{1, 2, 2}, {0, std::log(2), std::log(3), std::log(4)}};
  const Attribute exact("epsilon", 0.0);
  CheckCases({
      {"Softmax", {logs}, {}, {{{1, 2, 2}, {0.1, 0.2, 0.3, 0.4}}}, 12},
      {"Softmax", {logs}, {{"axis", 1}}, {{{1, 2, 2}, {0.25, 0.333333, 0.75, 0.666667}}}, 13},
      {"LogSoftmax", {Row({-200, 0})}, {}, {Row({-200, 0})}},
      {"BatchNormalization",
       {x, Row({2, 3}), Row({10, 20}), Row({1, 2}), Row({3, 8})},
       {{"epsilon", 1.0}},
       {{{1, 2, 2}, {10, 12, 20, 24}}}},
      {"InstanceNormalization", {x, Row({2, 3}), Row({10, 20})}, {exact}, {{{1, 2, 2}, {8, 12, 17, 23}}}},
      {"GroupNormalization",
       {Array{{1, 4}, x.values}, Row({1, 2, 3, 4}), Row({0, 0, 0, 1})},
       {exact, {"num_groups", 2}},
       {{{1, 4}, {-1, 2, -3, 5}}}},
      {"GroupNormalization",
       {Array{{1, 4}, x.values}, Row({2, 3}), Row({0, 1})},
       {exact, {"num_groups", 2}},
       {{{1, 4}, {-2, 2, -2, 4}}},
       18},
      {"LayerNormalization",
       {x, Row({2, 3}), Row({10, 20})},
       {exact},
       {{{1, 2, 2}, {8, 23, 8, 23}}, {{1, 2, 1}, {2, 4}}, {{1, 2, 1}, {1, 0.5}}}},
      {"LayerNormalization",
       {Array{{1, 2, 2}, {1, 1, 3, 3}}, Count({2, 2})},
       {exact, {"axis", 1}},
       {{{1, 2, 2}, {0, -1, 2, 3}}}},
      {"RMSNormalization", {Row({1, 7}), Row({5, 10})}, {exact}, {Row({1, 14})}},
      {"LpNormalization", {Array{{2, 2}, {3, -4, 0, 0}}}, {}, {{{2, 2}, {0.6, -0.8, 0, 0}}}},
  });
}

TEST_CASE("ONNX products and windows") {
  const Array signal = {{1, 1, 4}, {1, 2, 3, 4}};
  const Array taps = {{1, 1, 2}, {1, 10}};
  const Attribute pair("kernel_shape", Ints{2});
  CheckCases({
      {"Gemm",
       {Count({2, 1}), Count({3, 2}), Row({1, 2, 3})},
       {{"transA", 1}, {"transB", 1}, {"alpha", 2.0}, {"beta", 10.0}},
       {{{1, 3}, {12, 26, 40}}}},
      {"Gemm", {Count({1, 2}), Count({2, 1}), Row({kNaN})}, {{"beta", 0.0}}, {{{1, 1}, {1}}}},
      {"MatMul", {Count({2, 0}), Count({0, 2})}, {}, {{{2, 2}, {0, 0, 0, 0}}}},
      {"Conv",
       {Count({1, 2, 1, 2}), Count({2, 2, 1, 1}), Row({10, 20})},
       {},
       {{{1, 2, 1, 2}, {12, 13, 26, 31}}}},
      {"Conv",
       {Count({1, 2, 2}), Count({2, 1, 2})},
       {{"group", 2}, {"auto_pad", "VALID"}},
       {{{1, 2, 1}, {1, 13}}}},
      {"Conv",
       {signal, taps},
       {{"auto_pad", "SAME_UPPER"}, {"dilations", Ints{3}}},
       {{{1, 1, 4}, {30, 41, 2, 3}}}},
      {"Conv", {signal, taps}, {pair, {"auto_pad", "SAME_LOWER"}}, {{{1, 1, 4}, {10, 21, 32, 43}}}},
      {"MaxPool",
       {Count({1, 1, 5, 5})},
       {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}, {"ceil_mode", 1}},
       {{{1, 1, 3, 3}, {0, 2, 4, 10, 12, 14, 20, 22, 24}}}},
      {"AveragePool",
       {signal},
       {{"kernel_shape", Ints{4}}, {"auto_pad", "SAME_LOWER"}, {"count_include_pad", 1}},
       {{{1, 1, 4}, {0.75, 1.5, 2.5, 2.25}}}},
      {"AveragePool", {signal}, {pair, {"pads", Ints{1, 0}}}, {{{1, 1, 4}, {1, 1.5, 2.5, 3.5}}}},
  });
}

/// One cell of one unit, as the specification writes it.
struct Cell {
  Numbers w, r, bias;
  double h = 0;
  double c = 0;

  double Step(double x) {
    const auto gate = [&](size_t index) {
      return w[index] * x + r[index] * h + bias[index] + bias[index + 4];
    };
    const auto sigmoid = [](double value) { return 1 / (1 + std::exp(-value)); };
    c = sigmoid(gate(2)) * c + sigmoid(gate(0)) * std::tanh(gate(3));
    return h = sigmoid(gate(1)) * std::tanh(c);
  }
};

TEST_CASE("ONNX LSTM in each direction and layout") {
  Cell ahead{{0.1, 0.2, 0.3, 0.4}, {0.5, -0.6, 0.7, -0.8}, {0.1, 0, 0.2, 0, 0, 0.3, 0.1, 0.4}, 0.5, -1};
  Cell back{{0.9, -0.2, 0.4, 0.6}, {0.3, 0.1, -0.7, 0.2}, {0, 0.1, 0, 0.2, 0.5, 0, 0, 0.1}, -0.25, 2};
  const auto inputs = [](const Shape& x, const std::vector<Cell>& cells, bool is_batch_first) {
    const int64_t count = std::ssize(cells);
    const Shape state = is_batch_first ? Shape{1, count, 1} : Shape{count, 1, 1};
    Array w{{count, 4, 1}}, r{{count, 4, 1}}, bias{{count, 8}}, h{state}, c{state};
    for (const Cell& cell : cells) {
      w.values.insert(w.values.end(), cell.w.begin(), cell.w.end());
      r.values.insert(r.values.end(), cell.r.begin(), cell.r.end());
      bias.values.insert(bias.values.end(), cell.bias.begin(), cell.bias.end());
      h.values.push_back(cell.h);
      c.values.push_back(cell.c);
    }
    return std::vector<std::optional<Array>>{Array{x, {1, 2}}, w, r, bias, std::nullopt, h, c};
  };
  std::vector<Case> cases = {
      {"LSTM", inputs({2, 1, 1}, {ahead}, false), {{"hidden_size", 1}}},
      {"LSTM", inputs({2, 1, 1}, {back}, false), {{"direction", "reverse"}}},
      {"LSTM", inputs({2, 1, 1}, {ahead, back}, false), {{"direction", "bidirectional"}}},
      {"LSTM", inputs({1, 2, 1}, {ahead, back}, true), {{"direction", "bidirectional"}, {"layout", 1}}},
  };
  const double ahead0 = ahead.Step(1);
  const double ahead1 = ahead.Step(2);
  const double back1 = back.Step(2);
  const double back0 = back.Step(1);
  const Numbers both = {ahead0, back0, ahead1, back1};
  cases[0].outputs = {{{2, 1, 1, 1}, {ahead0, ahead1}}, {{1, 1, 1}, {ahead1}}, {{1, 1, 1}, {ahead.c}}};
  cases[1].outputs = {{{2, 1, 1, 1}, {back0, back1}}, {{1, 1, 1}, {back0}}, {{1, 1, 1}, {back.c}}};
  cases[2].outputs = {{{2, 2, 1, 1}, both}, {{2, 1, 1}, {ahead1, back0}}, {{2, 1, 1}, {ahead.c, back.c}}};
  cases[3].outputs = {{{1, 2, 2, 1}, both}, {{1, 2, 1}, {ahead1, back0}}, {{1, 2, 1}, {ahead.c, back.c}}};
  CheckCases(cases);
}

}  // namespace
}  // namespace plait::test::onnx
