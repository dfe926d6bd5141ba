#include "backends/cases.hpp"

namespace plait::test {
namespace {

using enum DataType;
using enum Types;

Attributes Axis(int64_t axis) {
  return {{"axis", axis}};
}

Node Range(DataType type, double start, double limit, double delta) {
  return {"Range", {Of(type, {}, {start}), Of(type, {}, {limit}), Of(type, {}, {delta})}};
}

std::vector<Case> Placement() {
  const Array matrix = Count({2, 3});
  return {
      {{kCopy, {matrix}}, {F32({2, 3}, {0, 1, 2, 3, 4, 5})}, kAll},
      {{kCopy, {F32({}, {5})}}, {F32({}, {5})}, kAll},
      {Range(kFloat32, 1, 2, 0.25), {Row({1, 1.25, 1.5, 1.75})}},
      {Range(kInt64, 10, 3, -3), {List({10, 7, 4})}},
      {Range(kInt32, 0, 5, 2), {Of(kInt32, {3}, {0, 2, 4})}},
      {Range(kInt64, 5, 5, 1), {List({})}},
      {{"Concat", {matrix, F32({1, 3}, {7, 6, 7})}}, {F32({3, 3}, {0, 1, 2, 3, 4, 5, 7, 6, 7})}, kAll},
      {{"Concat", {F32({2, 1}, {6, 7}), F32({2, 0}, {}), matrix}, Axis(-1)},
       {F32({2, 4}, {6, 0, 1, 2, 7, 3, 4, 5})},
       kAll},
      {{"Concat", {matrix}}, {matrix}, kAll},
      {{"Gather", {matrix, List({1, 1, 0})}}, {F32({3, 3}, {3, 4, 5, 3, 4, 5, 0, 1, 2})}, kAll},
      // A negative index counts from the end.
      {{"Gather", {matrix, Of(kInt32, {2, 2}, {-1, 0, 1, -3})}, Axis(1)},
       {F32({2, 2, 2}, {2, 0, 1, 0, 5, 3, 4, 3})},
       kAll},
      {{"Gather", {Row({5, 6, 7}), Of(kInt64, {}, {-2})}}, {F32({}, {6})}, kAll},
      {{"Gather", {matrix, List({})}}, {F32({0, 3}, {})}},
      {{"NonZero", {F32({2, 3}, {0, 1, 0, 2, 0, 3}), Of(kInt64, {}, {3})}},
       {Of(kInt64, {2, 3}, {0, 1, 1, 1, 0, 2})},
       kAll},
      {{"NonZero", {Row({-0.0, kNaN, 0.25}), Of(kInt64, {}, {2})}}, {Of(kInt64, {1, 2}, {1, 2})}, kFloats},
  };
}

/// Pads [1, 2, 3].
Case Pad(const char* mode, int64_t before, int64_t after, const std::vector<double>& expected) {
  return {{"Pad", {Row({1, 2, 3}), List({before, after})}, {{"mode", mode}}}, {Row(expected)}, kAll};
}

std::vector<Case> Pads() {
  const Array square = Count({2, 2}, 1);
  return {
      Pad("constant", 2, 1, {0, 0, 1, 2, 3, 0}),
      Pad("constant", -1, 1, {2, 3, 0}),
      Pad("edge", 2, 1, {1, 1, 1, 2, 3, 3}),
      Pad("edge", 1, -1, {1, 1, 2}),
      Pad("reflect", 2, 1, {3, 2, 1, 2, 3, 2}),
      Pad("reflect", 5, 0, {2, 1, 2, 3, 2, 1, 2, 3}),
      Pad("reflect", -1, 2, {2, 3, 2, 3}),
      Pad("reflect", -2, 2, {3, 3, 3}),
      Pad("wrap", 4, 2, {3, 1, 2, 3, 1, 2, 3, 1, 2}),
      Pad("wrap", 1, -1, {2, 1, 2}),
      {{"Pad", {square, List({1, 0, 0, 1}), F32({}, {7})}}, {F32({3, 3}, {7, 7, 7, 1, 2, 7, 3, 4, 7})}, kAll},
      {{"Pad", {square, List({1, 0}), kAbsent, List({-1})}}, {F32({2, 3}, {0, 1, 2, 0, 3, 4})}, kAll},
      {{"Pad", {square, List({1, 1, 0, 0})}, {{"mode", "reflect"}}},
       {F32({3, 3}, {4, 3, 4, 2, 1, 2, 4, 3, 4})}},
      {{"Pad", {Row({}), List({1, 1}), Row({5})}}, {Row({5, 5})}, kAll},
  };
}

/// Resizes [0, 8, 24, 56].
Case Linear(const char* coordinates, double scale, const std::vector<double>& expected) {
  return {{"Resize", {Row({0, 8, 24, 56}), Row({scale})}, {{"mode", "linear"}, {"coordinates", coordinates}}},
          {Row(expected)},
          kFloats,
          kApproximate};
}

/// Resizes [0, 1, 2] four times.
Case Nearest(const char* rounding, const std::vector<double>& expected) {
  return {{"Resize", {Row({0, 1, 2}), Row({4})}, {{"coordinates", "asymmetric"}, {"rounding", rounding}}},
          {Row(expected)},
          kAll};
}

std::vector<Case> Resizes() {
  const Attributes corners = {{"mode", "linear"}, {"coordinates", "align_corners"}};
  return {
      Linear("half_pixel", 2, {0, 2, 6, 12, 20, 32, 48, 56}),
      Linear("half_pixel", 0.625, {2.4, 22.4}),
      Linear("half_pixel", 0.25, {16}),
      Linear("half_pixel_symmetric", 0.625, {5.6, 33.6}),
      Linear("pytorch_half_pixel", 0.625, {2.4, 22.4}),
      Linear("pytorch_half_pixel", 0.25, {0}),
      Linear("align_corners", 1.75, {0, 4, 8, 16, 24, 40, 56}),
      Linear("align_corners", 0.25, {0}),
      Linear("asymmetric", 2, {0, 4, 8, 16, 24, 40, 56, 56}),
      Linear("asymmetric", 0.625, {0, 17.6}),
      Nearest("round_prefer_floor", {0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2}),
      Nearest("round_prefer_ceil", {0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2}),
      Nearest("floor", {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2}),
      Nearest("ceil", {0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2}),
      // Outputs 1 and 4 lie exactly between two inputs, though 6 / 20 is no binary fraction.
      {{"Resize", {Count({20}), kAbsent, List({6})}, {{"rounding", "round_prefer_ceil"}}},
       {Row({1, 5, 8, 11, 15, 18})}},
      // Any axis can be resized, not only the last two.
      {{"Resize", {F32({2, 1, 2}, {0, 2, 4, 10}), kAbsent, List({3}), List({0})}, corners},
       {F32({3, 1, 2}, {0, 2, 2, 6, 4, 10})},
       kFloats,
       kApproximate},
      {{"Resize", {F32({2, 2}, {0, 2, 4, 10}), kAbsent, List({3, 3})}, corners},
       {F32({3, 3}, {0, 1, 2, 2, 4, 6, 4, 7, 10})},
       kFloats,
       kApproximate},
  };
}

}  // namespace

std::vector<Case> MovementCases() {
  return Together({Placement(), Pads(), Resizes()});
}

}  // namespace plait::test
