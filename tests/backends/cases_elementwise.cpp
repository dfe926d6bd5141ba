#include "backends/cases.hpp"

namespace plait::test {
namespace {

using enum DataType;
using enum Types;

constexpr int64_t kLowest = INT64_MIN;
constexpr int64_t kHighest = INT64_MAX;

/// A function of floats at -3, -0.5, 0, 1 and 2.5, and at NaN.
Case Function(std::string_view op, std::vector<double> expected, const Attributes& attributes = {}) {
  expected.push_back(kNaN);
  return {{op, {Row({-3, -0.5, 0, 1, 2.5, kNaN})}, attributes}, {Row(expected)}, kFloats, kApproximate};
}

std::vector<Case> Functions() {
  return {
      Function("Abs", {3, 0.5, 0, 1, 2.5}),
      Function("Neg", {3, 0.5, 0, -1, -2.5}),
      Function("Relu", {0, 0, 0, 1, 2.5}),
      Function("Exp", {0.049787068, 0.60653066, 1, 2.7182818, 12.182494}),
      Function("Log", {kNaN, kNaN, -kInf, 0, 0.91629073}),
      Function("Sqrt", {kNaN, kNaN, 0, 1, 1.5811388}),
      Function("Erf", {-0.99997791, -0.52049988, 0, 0.84270079, 0.99959305}),
      Function("Sin", {-0.14112001, -0.47942554, 0, 0.84147098, 0.59847214}),
      Function("Cos", {-0.9899925, 0.87758256, 1, 0.54030231, -0.80114362}),
      Function("Atan", {-1.2490458, -0.46364761, 0, 0.78539816, 1.1902899}),
      Function("Floor", {-3, -1, 0, 1, 2}),
      Function("Ceil", {-3, 0, 0, 1, 3}),
      Function("Sigmoid", {0.047425873, 0.37754067, 0.5, 0.73105858, 0.92414182}),
      Function("Tanh", {-0.99505475, -0.46211716, 0, 0.76159416, 0.9866143}),
      Function("Clip", {-3, -0.5, 0, 1, 2.5}),
      Function("Clip", {-1, -0.5, 0, 1, 2}, {{"alpha", -1.0}, {"beta", 2.0}}),
      Function("Clip", {1, 1, 1, 1, 1}, {{"alpha", 2.0}, {"beta", 1.0}}),
      Function("LeakyRelu", {-0.03, -0.005, 0, 1, 2.5}),
      Function("LeakyRelu", {-6, -1, 0, 1, 2.5}, {{"alpha", 2.0}}),
      Function("HardSigmoid", {0, 0.4, 0.5, 0.7, 1}),
      Function("HardSigmoid", {0, 0, 0.25, 0.75, 1}, {{"alpha", 0.5}, {"beta", 0.25}}),
      Function("HardSwish", {0, -5.0 / 24, 0, 2.0 / 3, 55.0 / 24}),
      Function("Swish", {-0.14227762, -0.18877033, 0, 0.73105858, 2.3103545}),
      Function("Gelu", {-0.0040496941, -0.15426877, 0, 0.84134475, 2.4844758}),
      Function("GeluTanh", {-0.0036373921, -0.15428599, 0, 0.84119199, 2.4849157}),
  };
}

/// Far from zero, where an approximation leaves the range that it was fitted to.
std::vector<Case> Extremes() {
  const Array far = Row({-kInf, -1e30, -200, 200, 1e30, kInf});
  const Array finite = Row({-1e30, -200, 200, 1e30});
  const Array rectified = Row({0, 0, 200, 1e30});
  return {
      {{"Exp", {far}}, {Row({0, 0, 0, kInf, kInf, kInf})}},
      {{"Exp", {Row({-80, 88})}}, {Row({1.8048514e-35, 1.6516363e38})}, kAsWritten, {.relative = 2e-6}},
      {{"Log", {Row({1e-30, 1e30, kInf})}}, {Row({-69.077553, 69.077553, kInf})}, kAsWritten, kApproximate},
      {{"Sigmoid", {far}}, {Row({0, 0, 0, 1, 1, 1})}, kAsWritten, kApproximate},
      {{"Tanh", {far}}, {Row({-1, -1, -1, 1, 1, 1})}, kAsWritten, kApproximate},
      {{"Erf", {far}}, {Row({-1, -1, -1, 1, 1, 1})}, kAsWritten, kApproximate},
      {{"Floor", {far}}, {far}},
      {{"Ceil", {far}}, {far}},
      {{"Relu", {far}}, {Row({0, 0, 0, 200, 1e30, kInf})}},
      {{"Swish", {finite}}, {rectified}, kAsWritten, kApproximate},
      {{"HardSwish", {finite}}, {rectified}, kAsWritten, kApproximate},
      {{"Gelu", {finite}}, {rectified}, kAsWritten, kApproximate},
      {{"GeluTanh", {finite}}, {rectified}, kAsWritten, kApproximate},
      // Denormals count as zero, coming in and going out.
      {{"Mul", {Row({1e-40, 1e-30}), Row({1e30, 1e-10})}}, {Row({0, 0})}},
  };
}

std::vector<Case> Arithmetic() {
  const Array column = F32({2, 1}, {2, 3});
  const Array left = Row({kNaN, 1, -kInf, 2});
  const Array right = Row({1, kNaN, 3, 2});
  return {
      {{"Add", {column, Row({0, 1, 4})}}, {F32({2, 3}, {2, 3, 6, 3, 4, 7})}, kNumbers},
      {{"Sub", {Row({3, 5, 7}), column}}, {F32({2, 3}, {1, 3, 5, 0, 2, 4})}, kNumbers},
      {{"Mul", {F32({}, {2}), column}}, {F32({2, 1}, {4, 6})}, kNumbers},
      {{"Div", {F32({}, {6}), F32({}, {3})}}, {F32({}, {2})}, kNumbers},
      {{"Div", {Row({1, -1, 0, 1}), Row({0, 0, 0, 4})}}, {Row({kInf, -kInf, kNaN, 0.25})}, kFloats},
      {{"Rem", {Row({7, 6, 2}), column}}, {F32({2, 3}, {1, 0, 0, 1, 0, 2})}, kNumbers},
      {{"Rem", {Row({-7.5, 7.5, kInf, 1, 1}), Row({2, -2, 1, 0, kInf})}},
       {Row({-1.5, 1.5, kNaN, kNaN, 1})},
       kFloats},
      {{"Rem", {Row({0x1p100}), Row({3})}}, {Row({1})}},
      {{"Min", {column, Row({1, 7})}}, {F32({2, 2}, {1, 2, 1, 3})}, kNumbers},
      {{"Max", {column, Row({1, 7})}}, {F32({2, 2}, {2, 7, 3, 7})}, kNumbers},
      {{"Min", {left, right}}, {Row({kNaN, kNaN, -kInf, 2})}, kFloats},
      {{"Max", {left, right}}, {Row({kNaN, kNaN, 3, 2})}, kFloats},
      {{"Pow", {Row({2, 7, 0, 5}), Row({2, 0, 0, 1})}}, {Row({4, 1, 1, 5})}, kNumbers, kApproximate},
      {{"Pow", {Row({-2, 4, -8, 2}), Row({3, 0.5, 0.5, -2})}},
       {Row({-8, 2, kNaN, 0.25})},
       kFloats,
       kApproximate},
      {{"Pow", {Row({-1.5, 3, kNaN}), F32({}, {2})}}, {Row({2.25, 9, kNaN})}, kFloats, kApproximate},
      {{"Pow", {Row({-1, 9}), F32({}, {0.5})}}, {Row({kNaN, 3})}, kFloats, kApproximate},
      {{"Pow", {Row({-2, 0.5}), List({3, -2})}}, {Row({-8, 4})}, kFloats, kApproximate},
      {{"Pow", {List({10, 2}), Row({0.5, 100})}}, {List({3, kHighest})}},
      {{"Add", {F32({0, 3}, {}), Row({1, 2, 3})}}, {F32({0, 3}, {})}, kNumbers},
      {{"Equal", {left, right}}, {Bools({4}, {0, 0, 0, 1})}, kFloats},
      {{"Less", {left, right}}, {Bools({4}, {0, 0, 1, 0})}, kFloats},
      {{"LessOrEqual", {left, right}}, {Bools({4}, {0, 0, 1, 1})}, kFloats},
      {{"Equal", {F32({2, 1}, {0, 1}), Row({0, 1})}}, {Bools({2, 2}, {1, 0, 0, 1})}, kAll},
      {{"Less", {column, Row({3, 4})}}, {Bools({2, 2}, {1, 1, 0, 1})}, kNumbers},
  };
}

std::vector<Case> IntegerEdges() {
  const auto u64 = [](const std::vector<int64_t>& bits) {
    return Integers(kUInt64, {std::ssize(bits)}, bits);
  };
  const auto pair = [](DataType type, int64_t first, int64_t second) {
    return Integers(type, {2}, {first, second});
  };
  return {
      {{"Abs", {List({-3, 4, kLowest})}}, {List({3, 4, kLowest})}},
      {{"Neg", {List({-3, 4, kLowest})}}, {List({3, -4, kLowest})}},
      {{"Relu", {pair(kInt8, -128, 127)}}, {pair(kInt8, 0, 127)}},
      {{"Abs", {u64({-1})}}, {u64({-1})}},
      {{"Relu", {u64({-1})}}, {u64({-1})}},
      {{"Add", {List({kHighest, (1LL << 53)}), List({1, 1})}}, {List({kLowest, (1LL << 53) + 1})}},
      {{"Add", {pair(kInt4, 7, -8), pair(kInt4, 1, -1)}}, {pair(kInt4, -8, 7)}},
      {{"Sub", {pair(kUInt8, 0, 5), pair(kUInt8, 1, 3)}}, {pair(kUInt8, 255, 2)}},
      {{"Mul", {pair(kInt32, 65536, -3), pair(kInt32, 65537, 5)}}, {pair(kInt32, 65536, -15)}},
      {{"Div", {List({7, -7, 7, kLowest}), List({2, 2, -2, -1})}}, {List({3, -3, -3, kLowest})}},
      {{"Div", {pair(kInt32, INT32_MIN, 9), pair(kInt32, -1, 4)}}, {pair(kInt32, INT32_MIN, 2)}},
      {{"Div", {u64({-2, 5}), u64({2, -1})}}, {u64({kHighest, 0})}},
      {{"Rem", {List({7, -7, 7, kLowest}), List({2, 2, -2, -1})}}, {List({1, -1, 1, 0})}},
      {{"Rem", {pair(kUInt8, 254, 255), pair(kUInt8, 255, 7)}}, {pair(kUInt8, 254, 3)}},
      {{"And", {List({12, -1}), List({10, kLowest})}}, {List({8, kLowest})}},
      {{"Or", {pair(kInt8, 12, -128), pair(kInt8, 10, 1)}}, {pair(kInt8, 14, -127)}},
      {{"Xor", {pair(kUInt16, 12, 1), pair(kUInt16, 10, 65535)}}, {pair(kUInt16, 6, 65534)}},
      {{"Max", {u64({-1}), u64({1})}}, {u64({-1})}},
      {{"Less", {u64({-1, 1}), u64({1, -1})}}, {Bools({2}, {0, 1})}},
      {{"Equal", {List({kHighest}), List({kHighest - 1})}}, {Bools({1}, {0})}},
      {{"Pow", {List({3, -1, 1, 2, 2}), List({39, -3, -5, -1, 64})}},
       {List({4052555153018976267, -1, 1, 0, 0})}},
  };
}

std::vector<Case> Logic() {
  const Array column = Bools({2, 1}, {0, 1});
  const Array row = Bools({2}, {0, 1});
  return {
      {{"Not", {row}}, {Bools({2}, {1, 0})}},
      {{"And", {column, row}}, {Bools({2, 2}, {0, 0, 0, 1})}},
      {{"Or", {column, row}}, {Bools({2, 2}, {0, 1, 1, 1})}},
      {{"Xor", {column, row}}, {Bools({2, 2}, {0, 1, 1, 0})}},
      {{"Where", {column, Row({0, 2, 3}), F32({}, {7})}}, {F32({2, 3}, {7, 7, 7, 0, 2, 3})}, kAll},
      {{"Where", {row, Row({kNaN, 1}), Row({2, kInf})}}, {Row({2, 1})}, kFloats},
  };
}

Case Cast(const Array& from, const Array& to) {
  return {{"Cast", {from}, {{"to", static_cast<int64_t>(to.type)}}}, {to}};
}

Case BitCast(const Array& from, const Array& to) {
  return {{"BitCast", {from}, {{"to", static_cast<int64_t>(to.type)}}}, {to}};
}

/// A 16-bit float tensor, from its bit patterns.
Array FromBits(DataType type, const std::vector<int64_t>& bits) {
  Array array = Integers(kUInt16, {std::ssize(bits)}, bits);
  array.type = type;
  return array;
}

std::vector<Case> Casts() {
  const Array floats = Row({-1e30, -1.75, 0.5, 200.5, kInf, kNaN});
  // Just above the middle of two floats, by less than a double can tell.
  constexpr int64_t kPastTie = (1LL << 60) + (1LL << 36) + 1;
  std::vector<Case> cases = {
      Cast(floats, Integers(kInt8, {6}, {-128, -1, 0, 127, 127, 0})),
      Cast(floats, Integers(kUInt8, {6}, {0, 0, 0, 200, 255, 0})),
      Cast(floats, Integers(kInt32, {6}, {INT32_MIN, -1, 0, 200, INT32_MAX, 0})),
      Cast(floats, List({kLowest, -1, 0, 200, kHighest, 0})),
      Cast(floats, Integers(kUInt64, {6}, {0, 0, 0, 200, -1, 0})),
      Cast(floats, Bools({6}, {1, 1, 1, 1, 1, 1})),
      Cast(List({300, -1, 128}), Integers(kInt8, {3}, {44, -1, -128})),
      Cast(List({256, 0, kLowest}), Bools({3}, {1, 0, 1})),
      Cast(Integers(kUInt64, {1}, {-1}), Row({0x1p64})),
      Cast(List({kPastTie, -kPastTie}), Row({0x1p60 + 0x1p37, -0x1p60 - 0x1p37})),
      Cast(List({(1LL << 60) + 256}), Of(kFloat64, {1}, {0x1p60 + 256})),
      Cast(Row({1, 2049, 2051, 65520, -0x1p-24}),
           FromBits(kFloat16, {0x3c00, 0x6800, 0x6802, 0x7c00, 0x8001})),
      Cast(Row({1, 257, 259, -kInf}), FromBits(kBFloat16, {0x3f80, 0x4380, 0x4382, 0xff80})),
      Cast(FromBits(kFloat16, {0x3555, 0x0001, 0x7e00}), Row({0.333251953125, 0x1p-24, kNaN})),
      BitCast(Row({1, -0.0, 0x1p-149}), Integers(kInt32, {3}, {0x3f800000, INT32_MIN, 1})),
      BitCast(Integers(kInt16, {1}, {-0x4400}), Of(kFloat16, {1}, {-1})),
      BitCast(Integers(kUInt8, {2}, {0, 2}), Bools({2}, {0, 1})),
      BitCast(Integers(kInt4, {3}, {-1, 7, -8}), Integers(kUInt4, {3}, {15, 7, 8})),
  };
  for (int type = 0; type <= static_cast<int>(kUInt4); ++type) {
    cases.push_back(Cast(Row({1, 0, 1}), Of(static_cast<DataType>(type), {3}, {1, 0, 1})));
    cases.push_back(Cast(Of(static_cast<DataType>(type), {3}, {1, 0, 1}), Row({1, 0, 1})));
  }
  return cases;
}

}  // namespace

std::vector<Case> ElementwiseCases() {
  return Together({Functions(), Extremes(), Arithmetic(), IntegerEdges(), Logic(), Casts()});
}

}  // namespace plait::test
