#include "backends/cases.hpp"

namespace plait::test {
namespace {

using enum DataType;
using enum Types;

Array Indices(const Shape& shape, const std::vector<int64_t>& values) {
  return Integers(kInt64, shape, values);
}

/// The same case in one type of each kind and width, for operators that take no four-bit elements.
std::vector<Case> InWholeBytes(const std::vector<Case>& cases) {
  std::vector<Case> typed;
  for (const DataType type : {kFloat32, kFloat64, kFloat16, kInt64, kInt32, kUInt16, kInt8, kUInt8}) {
    for (Case known : cases) {
      const auto convert = [&](Array& array) { array = array.type == kFloat32 ? array.As(type) : array; };
      for (std::optional<Array>& input : known.node.inputs) {
        convert(input.value());
      }
      convert(known.expected[0]);
      typed.push_back(known);
    }
  }
  return typed;
}

std::vector<Case> Gathers() {
  const Array table = Count({2, 3});
  const Array cube = Count({2, 2, 2});
  return {
      {{"GatherElements", {table, Indices({1, 2}, {1, -2})}}, {F32({1, 2}, {3, 1})}, kAll},
      {{"GatherElements", {table, Integers(kInt32, {2, 4}, {2, 2, 0, -2, 0, 1, 2, -1})}, {{"axis", -1}}},
       {F32({2, 4}, {2, 2, 0, 1, 3, 4, 5, 5})},
       kAll},
      {{"GatherElements", {table, Indices({0, 3}, {})}}, {F32({0, 3}, {})}},
      {{"GatherND", {table, Indices({2, 2}, {1, 0, -2, -1})}}, {Row({3, 2})}, kAll},
      {{"GatherND", {cube, List({1})}}, {F32({2, 2}, {4, 5, 6, 7})}, kAll},
      {{"GatherND", {cube, Indices({2, 1}, {1, 0})}, {{"batch_axes", 1}}}, {F32({2, 2}, {2, 3, 4, 5})}, kAll},
      {{"GatherND", {Row({1, 2}), Indices({2, 0}, {})}}, {F32({2, 2}, {1, 2, 1, 2})}},
  };
}

std::vector<Case> Scatters() {
  const auto repeated = [](std::string reduction, double expected) {
    return Case{{"ScatterElements",
                 {Row({1, 4, 3}), List({1, -2, 1}), Row({2, 7, 2})},
                 {{"reduction", std::move(reduction)}}},
                {Row({1, expected, 3})}};
  };
  const Array table = Count({2, 3});
  return {
      repeated("none", 2),
      repeated("add", 15),
      repeated("mul", 112),
      repeated("min", 2),
      repeated("max", 7),
      {{"ScatterElements", {table, Indices({2, 1}, {2, 0}), F32({2, 1}, {8, 9})}, {{"axis", 1}}},
       {F32({2, 3}, {0, 1, 8, 9, 4, 5})}},
      {{"ScatterElements", {table, Indices({0, 3}, {}), F32({0, 3}, {})}}, {table}},
      {{"ScatterND", {table, Indices({2, 2}, {1, -1, 0, 0}), Row({8, 9})}},
       {F32({2, 3}, {9, 1, 2, 3, 4, 8})}},
      {{"ScatterND", {table, List({-1}), Row({7, 8, 9})}}, {F32({2, 3}, {0, 1, 2, 7, 8, 9})}},
      {{"ScatterND", {table, Indices({2, 1}, {0, 0}), table}, {{"reduction", "add"}}},
       {F32({2, 3}, {3, 6, 9, 3, 4, 5})}},
  };
}

std::vector<Case> Totals() {
  const Array x = F32({2, 3}, {1, 2, 3, 4, 5, 6});
  return {
      {{"CumSum", {x, List({1})}}, {F32({2, 3}, {1, 3, 6, 4, 9, 15})}},
      {{"CumSum", {x, List({0})}, {{"reverse", 1}}}, {F32({2, 3}, {5, 7, 9, 4, 5, 6})}},
      {{"CumSum", {x, List({-1})}, {{"exclusive", 1}}}, {F32({2, 3}, {0, 1, 3, 0, 4, 9})}},
      {{"CumProd", {x, List({1})}}, {F32({2, 3}, {1, 2, 6, 4, 20, 120})}},
      {{"CumProd", {x, List({1})}, {{"exclusive", 1}, {"reverse", 1}}}, {F32({2, 3}, {6, 3, 1, 30, 6, 1})}},
  };
}

std::vector<Case> Tops() {
  const Array ties = Row({3, 7, 3, 7, 1});
  return {
      {{"TopK", {ties, List({3})}}, {Row({7, 7, 3}), List({1, 3, 0})}},
      {{"TopK", {ties, List({1})}}, {Row({7}), List({1})}},
      {{"TopK", {ties, List({5})}, {{"largest", 0}}}, {Row({1, 3, 3, 7, 7}), List({4, 0, 2, 1, 3})}},
      {{"TopK", {ties, List({0})}}, {Row({}), List({})}},
      {{"TopK", {F32({2, 3}, {1, 5, 2, 4, 5, 0}), List({1})}, {{"axis", 0}}},
       {F32({1, 3}, {4, 5, 2}), Indices({1, 3}, {1, 0, 0})}},
  };
}

std::vector<Case> Edges() {
  const Array odd = Row({-0.0, kInf, kNaN, 0, -kInf, -kNaN});
  return {
      {{"TopK", {odd, List({1})}}, {Row({kNaN}), List({2})}, kFloats},
      {{"TopK", {odd, List({5})}}, {Row({kNaN, kNaN, kInf, 0, 0}), List({2, 5, 1, 0, 3})}, kFloats},
      {{"TopK", {odd, List({5})}, {{"largest", 0}}}, {Row({-kInf, 0, 0, kInf, kNaN}), List({4, 0, 3, 1, 2})}},
      {{"TopK", {Count({300}, -kInf, 0), List({1})}}, {Row({-kInf}), List({0})}},
      {{"TopK", {List({INT64_MAX - 1, INT64_MIN, INT64_MAX}), List({2})}, {{"largest", 0}}},
       {List({INT64_MIN, INT64_MAX - 1}), List({1, 0})}},
      {{"CumSum", {List({INT64_MAX, 1}), List({0})}}, {List({INT64_MAX, INT64_MIN})}},
      {{"CumSum", {Row({0x1p24, 1, 1}), List({0})}}, {Row({0x1p24, 0x1p24, 0x1p24 + 2})}},
      {{"ScatterElements", {Row({kNaN, 1}), List({0, 1}), Row({2, kNaN})}, {{"reduction", "max"}}},
       {Row({kNaN, kNaN})},
       kFloats},
      // The first outputs of SplitMix64 from the state 0 start with these bits.
      {{"Random", {List({1, 3})}}, {F32({1, 3}, {0xe220a8p-24, 0x6e789ep-24, 0x06c45dp-24})}},
  };
}

/// The first two boxes share a third of their union, and the second has its corners the other way round.
std::vector<Case> Suppressions() {
  const Array boxes = F32({1, 4, 4}, {0, 0, 2, 2, 2, 3, 0, 1, 5, 5, 6, 6, 1, 1, 1, 1});
  const Array scores = F32({1, 2, 4}, {0.5, 0.75, 0.25, 0.25, 1, kNaN, -1, 0});
  const auto keeps = [&](double overlap, std::optional<Array> least, const std::vector<int64_t>& chosen) {
    const int64_t count = std::ssize(chosen) / 2;
    return Case{{"NonMaxSuppression", {boxes, scores, List({count}), Row({overlap}), std::move(least)}},
                {Indices({1, 2, count}, chosen)}};
  };
  return {
      keeps(0.3, kAbsent, {1, 2, 3, -1, 0, 3, 2, -1}),
      keeps(1.0 / 3, kAbsent, {1, 0, 2, 3, 0, 3, 2, -1}),
      keeps(0.5, Row({0.25}), {1, 0, -1, 0, -1, -1}),
      keeps(0, kAbsent, {1, 0}),
      {{"NonMaxSuppression", {F32({1, 0, 4}, {}), F32({1, 1, 0}, {}), List({1}), Row({0})}},
       {Indices({1, 1, 1}, {-1})}},
  };
}

std::vector<Case> Algebra() {
  const Array signal = F32({4, 1}, {1, 2, 3, 4});
  const Array spectrum = F32({4, 2}, {10, 0, -2, 2, -2, 0, -2, -2});
  const Array half = F32({3, 2}, {10, 0, -2, 2, -2, 0});
  const Array first = List({0});
  const Attributes from_half = {{"inverse", 1}, {"onesided", 1}};
  return {
      {{"Dft", {signal, first}}, {spectrum}, kFloats, kApproximate},
      {{"Dft", {signal, first}, {{"onesided", 1}}}, {half}, kFloats, kApproximate},
      {{"Dft", {spectrum, first}, {{"inverse", 1}}},
       {F32({4, 2}, {1, 0, 2, 0, 3, 0, 4, 0})},
       kFloats,
       kApproximate},
      {{"Dft", {half, first}, from_half}, {signal}, kFloats, kApproximate},
      {{"Dft", {signal, first, List({2})}}, {F32({2, 2}, {3, 0, -1, 0})}, kFloats, kApproximate},
      {{"Dft", {F32({2, 1}, {1, 2}), first, List({4})}},
       {F32({4, 2}, {3, 0, 1, -2, -1, 0, 1, 2})},
       kFloats,
       kApproximate},
      {{"Dft", {F32({2, 2}, {6, 5, 0, 0}), first, List({3})}, from_half},
       {F32({3, 1}, {2, 2, 2})},
       kFloats,
       kApproximate},
      {{"Det", {F32({2, 2, 2}, {1, 2, 3, 4, 0, 1, 0, 5})}}, {Row({-2, 0})}, kFloats, kApproximate},
      {{"Det", {F32({3, 3}, {0, 2, 1, 4, 0, 3, 1, 1, 0})}}, {F32({}, {10})}, kFloats, kApproximate},
      {{"Det", {F32({2, 2}, {0, 1, kNaN, 1})}}, {F32({}, {kNaN})}},
      {{"Det", {F32({0, 0}, {})}}, {F32({}, {1})}},
  };
}

}  // namespace

std::vector<Case> IndexingCases() {
  return Together({Gathers(), InWholeBytes(Together({Scatters(), Totals(), Tops()})), Edges(), Suppressions(),
                   Algebra()});
}

std::vector<ErrorCase> IndexingErrorCases() {
  const Array table = Count({2, 3});
  return {
      {{"GatherElements", {table, Indices({1, 2}, {0, 2})}}, "index 2 is out of range for axis 0"},
      {{"GatherElements", {table, Indices({1, 1}, {INT64_MIN})}}, "index -9223372036854775808"},
      {{"GatherElements", {Row({}), List({0})}}, "index 0"},
      {{"GatherND", {table, List({0, 3})}}, "index 3 is out of range for axis 1"},
      {{"GatherND", {table, Integers(kInt32, {1}, {-3})}}, "index -3"},
      {{"ScatterElements", {Row({1, 2}), List({-3}), Row({0})}}, "index -3"},
      {{"ScatterND", {table, List({1, (1LL << 32) + 1}), F32({}, {0})}}, "index 4294967297"},
  };
}

}  // namespace plait::test
