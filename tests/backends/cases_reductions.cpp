#include "backends/cases.hpp"

namespace plait::test {
namespace {

using enum DataType;
using enum Types;

/// Over an axis with no elements.
Case OfNothing(std::string_view op, const Array& each) {
  return {{op, {Zeros(each.type, {1, 0}), List({1})}}, {each}};
}

std::vector<Case> Reductions() {
  const Array matrix = F32({2, 3}, {1, 2, 3, 3, 0, 0});
  const Array with_nan = F32({3, 2}, {kNaN, 1, -1, kNaN, -3, -2});
  return {
      {{"ReduceSum", {matrix, List({1})}}, {F32({2, 1}, {6, 3})}, kNumbers},
      {{"ReduceSum", {Count({2, 2, 2}), List({0, -1})}}, {F32({1, 2, 1}, {10, 18})}, kFloats},
      {{"ReduceSum", {matrix}}, {F32({1, 1}, {9})}, kFloats},
      {{"ReduceSum", {matrix, List({})}}, {matrix}, kNumbers},
      {{"ReduceSum", {F32({}, {4})}}, {F32({}, {4})}, kNumbers},
      {{"ReduceSum", {List({INT64_MAX, 2, -1})}}, {List({INT64_MIN})}},
      {{"ReduceMean", {matrix, List({-1})}}, {F32({2, 1}, {2, 1})}, kNumbers, kApproximate},
      {{"ReduceMean", {matrix, List({0})}}, {F32({1, 3}, {2, 1, 1.5})}, kFloats},
      {{"ReduceMean", {List({-3, -4})}}, {List({-3})}},
      {{"ReduceMean", {Of(kUInt8, {2}, {250, 254})}}, {Of(kUInt8, {1}, {252})}},
      {{"ReduceProd", {matrix, List({1})}}, {F32({2, 1}, {6, 0})}, kNumbers},
      {{"ReduceMax", {matrix, List({0})}}, {F32({1, 3}, {3, 2, 3})}, kNumbers},
      {{"ReduceMin", {matrix, List({1})}}, {F32({2, 1}, {1, 0})}, kNumbers},
      {{"ReduceMax", {with_nan, List({1})}}, {F32({3, 1}, {kNaN, kNaN, -2})}, kFloats},
      {{"ReduceMin", {with_nan, List({1})}}, {F32({3, 1}, {kNaN, kNaN, -3})}, kFloats},
      {{"ReduceMax", {with_nan, List({0})}}, {F32({1, 2}, {kNaN, kNaN})}, kFloats},
      {{"ReduceMax", {Row({-kInf, -kInf})}}, {Row({-kInf})}, kFloats},
      {{"ReduceMax", {Integers(kUInt64, {2}, {1, -1})}}, {Integers(kUInt64, {1}, {-1})}},
      OfNothing("ReduceSum", F32({1, 1}, {0})),
      OfNothing("ReduceMean", F32({1, 1}, {0})),
      OfNothing("ReduceMean", Integers(kInt32, {1, 1}, {0})),
      OfNothing("ReduceProd", F32({1, 1}, {1})),
      OfNothing("ReduceMax", F32({1, 1}, {-kInf})),
      OfNothing("ReduceMax", Integers(kInt8, {1, 1}, {-128})),
      OfNothing("ReduceMin", F32({1, 1}, {kInf})),
      OfNothing("ReduceMin", Integers(kInt64, {1, 1}, {INT64_MAX})),
  };
}

std::vector<Case> Normalisations() {
  constexpr double kLow = 0.090030573;
  constexpr double kMiddle = 0.24472847;
  constexpr double kHigh = 0.66524096;
  const auto approximately = [](Node node, Array expected, Types types = kFloats) {
    return Case{std::move(node), {std::move(expected)}, types, kApproximate};
  };
  // The rows have means 2 and 0, and variances 1 and 4.
  const Array rows = F32({2, 4}, {1, 3, 1, 3, -2, -2, 2, 2});
  const Attributes exact = {{"epsilon", 0.0}};
  return {
      approximately({"Softmax", {F32({2, 3}, {1, 2, 3, -1, -2, -3})}},
                    F32({2, 3}, {kLow, kMiddle, kHigh, kHigh, kMiddle, kLow})),
      approximately({"Softmax", {F32({1, 3, 2}, {1, 5, 2, 5, 3, 5})}, {{"axis", int64_t{1}}}},
                    F32({1, 3, 2}, {kLow, 1.0 / 3, kMiddle, 1.0 / 3, kHigh, 1.0 / 3})),
      approximately({"Softmax", {F32({2, 3}, {10001, 10002, 10003, -10003, -10002, -10001})}},
                    F32({2, 3}, {kLow, kMiddle, kHigh, kLow, kMiddle, kHigh}), kAsWritten),
      approximately({"Softmax", {F32({3, 2}, {-kInf, 0, kNaN, 0, -kInf, -kInf})}},
                    F32({3, 2}, {0, 1, kNaN, kNaN, kNaN, kNaN})),
      {{"Softmax", {Row({-3.4e38, 0})}}, {Row({0, 1})}},
      {{"Softmax", {F32({2, 0}, {})}}, {F32({2, 0}, {})}},
      approximately({"LayerNorm", {rows}, exact}, F32({2, 4}, {-1, 1, -1, 1, -1, -1, 1, 1})),
      approximately({"LayerNorm", {rows, Row({1, 2, 3, 4}), Row({0.5, 0, 0, -1})}, exact},
                    F32({2, 4}, {-0.5, 2, -3, 3, -0.5, -2, 3, 3})),
      approximately({"LayerNorm", {Row({1, 3}), kAbsent, Row({1, 2})}, {{"epsilon", 3.0}}}, Row({0.5, 2.5})),
      approximately({"LayerNorm", {Row({5, 5})}}, Row({0, 0})),
      // The mean of the squares less the square of the mean would lose this variance in f32.
      approximately({"LayerNorm", {Row({16383, 16385})}, exact}, Row({-1, 1}), kAsWritten),
      approximately({"LayerNorm", {F32({2, 2}, {kNaN, 1, 1, 3})}, exact}, F32({2, 2}, {kNaN, kNaN, -1, 1})),
  };
}

}  // namespace

std::vector<Case> ReductionCases() {
  return Together({Reductions(), Normalisations()});
}

}  // namespace plait::test
