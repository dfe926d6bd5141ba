#include "backends/cases.hpp"
#include "backends/sweeps.hpp"

namespace plait::test {
namespace {

using enum Types;

/// Samples 4, 8, 16, 32 along one axis.
Case Sampled(const Attributes& attributes, const std::vector<double>& points,
             const std::vector<double>& expected) {
  const Shape shape = {1, std::ssize(points), 1};
  return {{"GridSample", {F32({1, 4, 1}, {4, 8, 16, 32}), F32(shape, points)}, attributes},
          {F32(shape, expected)},
          kFloats};
}

std::vector<Case> Grids() {
  const Attribute pixels{"coordinates", "pixels"};
  const Attribute reflection{"padding", "reflection"};
  return {
      Sampled({}, {-1, -0.75, 0, 1, 1.5}, {2, 4, 12, 16, 0}),
      Sampled({{"coordinates", "align_corners"}}, {-1, 0, 1}, {4, 12, 32}),
      Sampled({pixels}, {-0.75, 2.25, kNaN, kInf}, {1, 20, kNaN, 0}),
      Sampled({pixels, {"padding", "border"}}, {-0.75, 9, -kInf}, {4, 32, 4}),
      Sampled({pixels, reflection}, {-1, 3.5, 7}, {8, 24, 8}),
      Sampled({reflection}, {-1, -1.75, 1.5}, {4, 8, 24}),
      Sampled({pixels, {"mode", "nearest"}}, {-0.5, 0.5, 1.5, 2.5, 3.5}, {4, 4, 16, 16, 0}),
      // Half way, the weights are -3, 19, 19 and -3, over 32.
      Sampled({pixels, {"mode", "cubic"}}, {1, 1.5}, {8, 10.875}),
      // A point names the last axis first.
      {{"GridSample", {Count({2, 2, 2, 2}), F32({2, 2}, {1, 0, 0.5, 1})}, {pixels}},
       {F32({2, 2}, {2, 3, 13, 14})},
       kFloats},
  };
}

/// Pools one box of the second image, whose pixel (y, x) is 16 + 4 y + x, into one row.
Case Pooled(const std::vector<double>& box, Attributes attributes, const std::vector<double>& expected) {
  attributes.Set("width", std::ssize(expected));
  return {{"RoiPool", {Count({2, 4, 4, 1}), F32({1, 4}, box), List({1})}, attributes},
          {F32({1, 1, std::ssize(expected), 1}, expected)},
          kFloats};
}

std::vector<Case> Regions() {
  const Attribute one_sample{"samples", 1};
  return {
      Pooled({0, 0, 2, 2}, {}, {20.5, 21.5}),
      Pooled({0, 0, 4, 4}, {{"scale", 0.5}, {"half_pixel", 1}}, {18, 19}),
      // Unless the coordinates are of half pixels, a box is at least one pixel wide.
      Pooled({1, 1, 1, 1}, {one_sample}, {23.5}),
      Pooled({1, 1, 1, 1}, {one_sample, {"half_pixel", 1}}, {18.5}),
      Pooled({8, 8, 9, 9}, {}, {0}),
      // The largest of the four weighted pixels.
      Pooled({1, 1, 2, 2}, {one_sample, {"mode", "max"}}, {6.5}),
      Pooled({0, 1, 5, 2}, {{"mode", "max_pixel"}}, {25, 27, 0}),
  };
}

/// Resizes 0, 8, 24, 56.
Case Filtered(int64_t size, const Attributes& attributes, const std::vector<double>& expected,
              const std::optional<Array>& region = kAbsent) {
  return {{"Resize", {Row({0, 8, 24, 56}), kAbsent, List({size}), kAbsent, region}, attributes},
          {Row(expected)},
          kAsWritten,
          kApproximate};
}

std::vector<Case> Filters() {
  const Attribute linear{"mode", "linear"};
  const Attribute cubic{"mode", "cubic"};
  const Attribute antialias{"antialias", 1};
  const Attribute exclude{"exclude_outside", 1};
  const Attribute crop{"coordinates", "tf_crop_and_resize"};
  return {
      Filtered(2, {cubic}, {2.5, 41.5}),
      Filtered(2, {cubic, exclude}, {80.0 / 35, 1496.0 / 35}),
      Filtered(2, {cubic, {"slope", -0.5}}, {3, 41}),
      // The weights are 1, 3, 3 and 1.
      Filtered(2, {linear, antialias}, {6, 38}),
      Filtered(2, {linear, antialias, exclude}, {48.0 / 7, 248.0 / 7}),
      Filtered(3, {linear, crop, {"fill", -1.0}}, {16, 56, -1}, Row({0.5, 1.5})),
      Filtered(4, {crop}, {56, 24, 8, 0}, Row({1, 0})),
      Filtered(1, {linear, crop}, {6}, Row({0, 0.5})),
      Filtered(2, {{"coordinates", "tf_half_pixel_for_nn"}}, {8, 56}),
      {{"Resize", {Count({2, 4}), kAbsent, List({2, 2})}, {{"aspect", "not_larger"}}},
       {F32({1, 2}, {0, 2})},
       kAll},
      // The last corner is at 1.5, since the scaled length is 2.5.
      {{"Resize", {Row({0, 8, 24, 56}), Row({0.625})}, {linear, {"coordinates", "align_corners"}}},
       {Row({0, 24})},
       kFloats},
  };
}

Sample Filter(Random& random) {
  const Shape shape = random.AnyShape(random.Between(1, 4), 120);
  std::vector<int64_t> sizes;
  for (const int64_t size : shape) {
    sizes.push_back(random.OneIn(2) ? size : random.Between(1, 2 * size));
  }
  Node node{"Resize",
            {random.Uniform(shape), kAbsent, List(sizes)},
            {{"mode", random.Pick({"nearest", "linear", "cubic", "cubic"})},
             {"antialias", random.Between(0, 1)},
             {"exclude_outside", random.Between(0, 1)},
             {"fill", 3.0}}};
  if (random.OneIn(3)) {
    node.attributes.Set("coordinates", "tf_crop_and_resize");
    node.inputs.insert(node.inputs.end(), {kAbsent, random.Uniform({2 * std::ssize(sizes)}, -0.2, 1.2)});
  }
  return {node, OfSum(16)};
}

Sample GridSample(Random& random) {
  const int64_t axes = random.Pick({1, 2, 2, 3});
  Shape x = {random.Between(1, 2)};
  for (int64_t axis = 0; axis < axes; ++axis) {
    x.Append(random.Between(1, 6));
  }
  x.Append(random.Size(40));
  return {{"GridSample",
           {random.Uniform(x),
            random.Uniform({x[0], random.Between(1, 4), random.Between(1, 5), axes}, -1.5, 1.5)},
           {{"mode", random.Pick({"linear", "nearest", "cubic"})},
            {"padding", random.Pick({"zeros", "border", "reflection"})},
            {"coordinates", random.Pick({"half_pixel", "align_corners", "pixels"})}}},
          OfSum(16)};
}

Sample RoiPool(Random& random) {
  const Shape x = {2, random.Between(1, 12), random.Between(1, 12), random.Size(36)};
  const int64_t boxes = random.Between(1, 4);
  return {{"RoiPool",
           {random.Uniform(x), random.Uniform({boxes, 4}, -3, 14),
            random.Uniform({boxes}, 0, 2, DataType::kInt64)},
           {{"mode", random.Pick({"average", "average", "max", "max_pixel"})},
            {"height", random.Between(1, 3)},
            {"width", random.Between(1, 3)},
            {"samples", random.Pick<int64_t>({0, 0, 2, 5})},
            {"half_pixel", random.Between(0, 1)}}},
          OfSum(16)};
}

constexpr Sweep kSweeps[] = {
    {"filtered Resize", Filter, 60}, {"GridSample", GridSample, 60}, {"RoiPool", RoiPool, 40}};

}  // namespace

std::vector<Case> SamplingCases() {
  return Together({Grids(), Regions(), Filters()});
}

std::vector<ErrorCase> SamplingErrorCases() {
  const Array image = Count({2, 2, 2, 1});
  const Array box = F32({1, 4}, {0, 0, 1, 1});
  const auto recur = [](int64_t length) {
    return Node{
        "Rnn",
        {Count({2, 1, 1}), Count({1, 1}), Count({1, 1}), kAbsent, Integers(DataType::kInt32, {1}, {length})}};
  };
  return {
      {{"RoiPool", {image, box, List({2})}}, "box 0 is in image 2"},
      {{"RoiPool", {image, box, List({-1})}}, "box 0 is in image -1"},
      {{"RoiPool", {image, F32({1, 4}, {0, 0, kInf, 1}), List({0})}}, "box 0 has the coordinate inf"},
      {recur(3), "sequence 0 has the length 3"},
      {recur(-1), "sequence 0 has the length -1"},
  };
}

std::span<const Sweep> SamplingSweeps() {
  return kSweeps;
}

}  // namespace plait::test
