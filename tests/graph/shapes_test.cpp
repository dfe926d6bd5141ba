#include <limits>

#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

struct Case {
  std::string_view op;
  std::vector<std::optional<Dims>> inputs;  ///< f32
  std::vector<Ints> lists;                  ///< Constants after them.
  Attributes attributes;
  std::string expected;  ///< The type, or a part of the error.
};

std::string TypeOrError(const Case& test) {
  GraphBuilder b;
  Values inputs;
  for (const std::optional<Dims>& dims : test.inputs) {
    inputs.push_back(b.Input(std::to_string(inputs.size()), ValueType{kF32, dims}));
  }
  for (const Ints& list : test.lists) {
    inputs.push_back(b.Ints(list));
  }
  try {
    return ToString(b.TypeOf(b.Op(test.op, inputs, test.attributes)));
  } catch (const Error& error) {
    return error.what();
  }
}

TEST_CASE("shape functions") {
  const Attributes ceil_pool = {
      {"kernel", Ints{2, 2}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}, {"ceil_mode", 1}};
  const Case cases[] = {
      {"Add", {Dims{3, 1}, Dims{1, 4}}, {}, {}, "f32[3,4]"},
      {"Add", {Dims{kAny, 4}, Dims{5, 1}}, {}, {}, "f32[5,4]"},
      {"Add", {Dims{2}, std::nullopt}, {}, {}, "f32[...]"},
      {"Add", {Dims{2}, Dims{3}}, {}, {}, "sizes 2 and 3 do not broadcast"},
      {"Add", {Dims{2}}, {{1, 2}}, {}, "input 1 must be f32, not i64"},
      {"Less", {Dims{2}, Dims{}}, {}, {}, "bool[2]"},
      {"Reshape", {Dims{kAny, kAny, 384}}, {{0, 0, -1, 32}}, {}, "f32[?,?,12,32]"},
      {"Reshape", {Dims{2, 3}}, {{4, -1}}, {}, "6 elements are no multiple of 4"},
      {"Reshape", {Dims{2, 3}}, {{7}}, {}, "6 and 7"},
      {"Reshape", {Dims{0, 3}}, {{3, 0}}, {{"allow_zero", 1}}, "f32[3,0]"},
      {"Reshape", {Dims{0, 3}}, {{0, -1}}, {}, "ambiguous"},
      {"Flatten", {Dims{2, 3, 4}}, {}, {{"axis", 3}}, "f32[24,1]"},
      {"Squeeze", {Dims{1, 3, 1}}, {}, {}, "f32[3]"},
      {"Squeeze", {Dims{1, kAny}}, {}, {}, "f32[...]"},
      {"Squeeze", {Dims{1, 3}}, {{1}}, {}, "axis 1 has size 3"},
      {"Unsqueeze", {Dims{3}}, {{-1, 0}}, {}, "f32[1,3,1]"},
      {"Unsqueeze", {Dims{3}}, {{0, 0}}, {}, "listed twice"},
      {"Transpose", {std::nullopt}, {}, {{"perm", Ints{1, 0}}}, "f32[?,?]"},
      {"Transpose", {Dims{2, 3}}, {}, {{"perm", Ints{1, 1}}}, "perm must list axis 0 once"},
      {"Slice", {Dims{5}}, {{-1}, {kMin}, {0}, {-1}}, {}, "f32[5]"},
      {"Slice", {Dims{5}}, {{-1}, {kMax}, {0}, {-1}}, {}, "f32[0]"},
      {"Slice", {Dims{5}}, {{4}, {kMin}, {0}, {kMin}}, {}, "f32[1]"},
      {"Slice", {Dims{5}}, {{0}, {5}, {0}, {0}}, {}, "a step is 0"},
      {"Expand", {Dims{3, 1}}, {{2, 1, 4}}, {}, "f32[2,3,4]"},
      {"Concat", {Dims{2, kAny}, Dims{3, 4}}, {}, {}, "f32[5,4]"},
      {"Concat", {Dims{2, 3}, Dims{3, 4}}, {}, {}, "3 and 4"},
      {"Gather", {Dims{7, 8, 9}}, {{0, 1}}, {{"axis", -2}}, "f32[7,2,9]"},
      {"Pad", {Dims{4}}, {{-3, -2}}, {}, "crop more than the size 4"},
      {"ReduceSum", {Dims{2, 3}}, {Ints{}}, {}, "f32[2,3]"},
      {"ReduceSum", {Dims{2, 3}}, {{2}}, {}, "axis 2 is out of range for rank 2"},
      {"MatMul", {Dims{5, 1, 2, 3}, Dims{4, 3, 6}}, {}, {}, "f32[5,4,2,6]"},
      {"MatMul", {Dims{3}, Dims{3}}, {}, {}, "f32[]"},
      {"MatMul", {Dims{2, 3}, Dims{4, 5}}, {}, {}, "inner sizes differ: 3 and 4"},
      {"MatMul", {std::nullopt, Dims{3, 5}, Dims{4}}, {}, {}, "4 and 5"},
      {"Conv",
       {Dims{1, 7, 3}, Dims{8, 3, 3}},
       {},
       {{"auto_pad", "same_upper"}, {"strides", Ints{2}}},
       "f32[1,4,8]"},
      {"Conv", {std::nullopt, Dims{8, 3, 3, 3}}, {}, {}, "f32[?,?,?,8]"},
      {"Conv", {Dims{1, 2, 3}, Dims{8, 3, 3}}, {}, {}, "a window of 3 does not fit in an axis of 2"},
      {"Conv", {Dims{1, 9, 4}, Dims{8, 3, 3}}, {}, {}, "4 and 3"},
      {"Conv", {Dims{1, 9, 3}, Dims{8, 3, 3}}, {}, {{"strides", Ints{0}}}, "strides has 0"},
      {"MaxPool", {Dims{1, 5, 5, 1}}, {}, ceil_pool, "f32[1,3,3,1]"},
      {"MaxPool", {Dims{1, 1, 1}}, {}, {{"kernel", Ints{2}}, {"strides", Ints{2}}}, "f32[1,1,1]"},
      {"MaxPool",
       {Dims{1, 1, 1}},
       {},
       {{"kernel", Ints{3}}, {"strides", Ints{2}}},
       "a window of 3 does not fit"},
      {"Lstm", {Dims{5, 2, 3}, Dims{16, 3}, Dims{16, 4}}, {}, {}, "f32[5,2,4]"},
      {"Lstm", {Dims{5, 2, 3}, Dims{16, 3}, Dims{16, 5}}, {}, {}, "16 and 20"},
      {"Resize", {Dims{2}}, {}, {{"mode", "area"}}, "mode \"area\" is not supported"},
  };
  for (const Case& test : cases) {
    const std::string result = TypeOrError(test);
    INFO(test.op << " gave " << result << ", expected " << test.expected);
    const bool expects_type = test.expected.back() == ']';
    CHECK((expects_type ? result == test.expected : result.find(test.expected) != std::string::npos));
  }
}

TEST_CASE("sizes are followed through Shape, Gather, Concat and Reshape") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny, kAny, 6});
  const Value length = b.Op("Gather", {b.Op("Shape", {x}), b.Scalar(1, kI64)});
  const Value target =
      b.Op("Concat", {b.Ints({-1}), b.Op("Unsqueeze", {length, b.Ints({0})}), b.Ints({2, 3})});
  const Dims reshaped = b.TypeOf(b.Op("Reshape", {x, target})).dims.value();
  CHECK(reshaped[1] == b.TypeOf(x).dims.value()[1]);
  CHECK(reshaped[1] != b.TypeOf(x).dims.value()[0]);
  CHECK(b.IntsOf(b.Op("Slice", {target, b.Ints({2}), b.Ints({4}), b.Ints({0})})) == Ints{2, 3});
}

TEST_CASE("a Reshape to another tensor's size keeps its symbol only if 0 means 0") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny});
  const Value y = b.Input("y", kF32, {kAny});
  CHECK(b.TypeOf(b.Op("Reshape", {x, b.Op("Shape", {y})})) != b.TypeOf(y));
  CHECK(b.TypeOf(b.Op("Reshape", {x, b.Op("Shape", {y})}, {{"allow_zero", 1}})) == b.TypeOf(y));
}

TEST_CASE("equal computations on a size give equal symbols") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {1, kAny, 1});
  const Value y = b.Input("y", kF32, {1, kAny, 1});
  const auto conv = [&](int64_t kernel, int64_t pad) {
    return b.TypeOf(b.Op("Conv", {x, RandomWeights(b, {1, kernel, 1})},
                         {{"strides", Ints{2}}, {"pads", Ints{pad, pad}}}));
  };
  CHECK(conv(3, 1) == conv(1, 0));
  CHECK(conv(3, 0) != conv(1, 0));
  const Value sum = b.Op("Add", {x, y});
  CHECK(b.TypeOf(sum) != b.TypeOf(x));
  CHECK(b.TypeOf(b.Op("Add", {sum, x})) == b.TypeOf(sum));
}

}  // namespace
}  // namespace plait::test
