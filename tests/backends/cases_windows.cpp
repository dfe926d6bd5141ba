#include "backends/cases.hpp"

namespace plait::test {
namespace {

using enum Types;
using Ints = std::vector<int64_t>;

/// One channel along one spatial axis.
Array Signal(const std::vector<double>& values) {
  return F32({1, std::ssize(values), 1}, values);
}

/// Filters 1, 2, 3, 4, 5 with the taps 1 and 10, so that each digit of a result names what a tap read.
Case Filter(const Attributes& attributes, const std::vector<double>& expected) {
  return {{"Conv", {Signal({1, 2, 3, 4, 5}), Signal({1, 10})}, attributes}, {Signal(expected)}, kFloats};
}

std::vector<Case> Convolutions() {
  const Array image = Count({1, 3, 3, 1}, 1);
  const Array pixels = Count({1, 2, 4}, 1);
  const Attributes two_groups = {{"groups", int64_t{2}}};
  return {
      Filter({}, {21, 32, 43, 54}),
      Filter({{"strides", Ints{2}}}, {21, 43}),
      Filter({{"dilations", Ints{3}}}, {41, 52}),
      Filter({{"pads", Ints{2, 1}}}, {0, 10, 21, 32, 43, 54, 5}),
      Filter({{"auto_pad", "same_upper"}}, {21, 32, 43, 54, 5}),
      Filter({{"auto_pad", "same_lower"}}, {10, 21, 32, 43, 54}),
      // The total padding is (3 - 1) * 2 + (2 - 1) * 3 + 1 - 5 = 3.
      Filter({{"auto_pad", "same_upper"}, {"strides", Ints{2}}, {"dilations", Ints{3}}}, {30, 52, 4}),
      Filter({{"auto_pad", "same_lower"}, {"strides", Ints{2}}, {"dilations", Ints{3}}}, {20, 41, 3}),
      {{"Conv", {image, F32({1, 2, 2, 1}, {1, 0, 2, -1})}}, {F32({1, 2, 2, 1}, {4, 6, 10, 12})}, kFloats},
      {{"Conv", {image, F32({1, 1, 2, 1}, {1, 10})}, {{"strides", Ints{2, 1}}, {"pads", Ints{0, 1, 0, 0}}}},
       {F32({1, 2, 3, 1}, {10, 21, 32, 70, 87, 98})},
       kFloats},
      {{"Conv", {Count({1, 2, 2, 3, 1}), F32({1, 2, 2, 2, 1}, {0, 1, 2, 0, 3, 0, 0, 0})}},
       {F32({1, 1, 1, 2, 1}, {25, 31})},
       kFloats},
      {{"Conv", {pixels, F32({2, 1, 4}, {1, 1, 1, 1, 1, 0, 0, -1})}},
       {F32({1, 2, 2}, {10, -3, 26, -3})},
       kFloats},
      {{"Conv", {pixels, F32({2, 1, 2}, {1, 10, 10, 1})}, two_groups},
       {F32({1, 2, 2}, {21, 34, 65, 78})},
       kFloats},
      // Depthwise, with two filters for each channel.
      {{"Conv", {Count({1, 2, 2}, 1), F32({4, 2, 1}, {1, 10, 10, 1, 1, 10, 10, 1})}, two_groups},
       {F32({1, 1, 4}, {31, 13, 42, 24})},
       kFloats},
      {{"Conv",
        {Count({2, 1, 1}, 1), F32({2, 1, 1}, {1, -2}), Row({1, 2}), F32({2, 1, 2}, {0, 1, 5, 1})},
        {{"activation", "Relu"}}},
       {F32({2, 1, 2}, {2, 1, 8, 0})},
       kFloats},
      {{"Conv", {Signal({1, kNaN, 3, 4}), Signal({0, 1})}}, {Signal({kNaN, kNaN, 4})}, kFloats},
      {{"Conv", {F32({1, 2, 0}, {}), F32({1, 1, 0}, {}), Row({3})}}, {Signal({3, 3})}},
      {{"Conv", {F32({0, 2, 1}, {}), Signal({1})}}, {F32({0, 2, 1}, {})}},
  };
}

/// Spreads 1, 2, 3 with the taps 1, 10 and 100.
Case Spread(const Attributes& attributes, const std::vector<double>& expected) {
  return {
      {"ConvTranspose", {Signal({1, 2, 3}), Signal({1, 10, 100})}, attributes}, {Signal(expected)}, kFloats};
}

std::vector<Case> Transposed() {
  const Attribute stride_two{"strides", Ints{2}};
  return {
      Spread({}, {1, 12, 123, 230, 300}),
      Spread({stride_two}, {1, 10, 102, 20, 203, 30, 300}),
      Spread({stride_two, {"pads", Ints{3, 1}}}, {20, 203, 30}),
      Spread({stride_two, {"pads", Ints{-1, -2}}}, {0, 1, 10, 102, 20, 203, 30, 300, 0, 0}),
      Spread({stride_two, {"dilations", Ints{2}}}, {1, 0, 12, 0, 123, 0, 230, 0, 300}),
      Spread({{"strides", Ints{4}}}, {1, 10, 100, 0, 2, 20, 200, 0, 3, 30, 300}),
      {{"ConvTranspose", {F32({1, 1, 2, 1}, {1, 10}), Count({1, 2, 2, 1}, 1)}, {{"strides", Ints{2, 1}}}},
       {F32({1, 2, 3, 1}, {1, 12, 20, 3, 34, 40})},
       kFloats},
      {{"ConvTranspose",
        {F32({1, 1, 2}, {1, 10}), Count({2, 2, 1}, 1), Row({-2, 0}), Row({0, 1})},
        {{"groups", 2}, {"activation", "Relu"}}},
       {F32({1, 2, 2}, {0, 31, 0, 41})},
       kFloats},
      {{"ConvTranspose", {Signal({kNaN, 1}), Signal({1, 2, 3})}, {stride_two}},
       {Signal({kNaN, kNaN, kNaN, 2, 3})},
       kFloats},
      {{"ConvTranspose", {F32({1, 1, 0}, {}), F32({1, 2, 0}, {}), Row({3})}}, {Signal({3, 3})}},
      {{"ConvTranspose", {F32({1, 0, 1}, {}), Signal({1, 2, 3}), Row({3})}}, {Signal({3, 3})}},
  };
}

Case ArgMax(const std::vector<double>& x, const Attributes& attributes, const Ints& expected, Types types) {
  return {{"ArgMaxPool", {Signal(x)}, attributes},
          {Integers(DataType::kInt64, {1, std::ssize(expected), 1}, expected)},
          types};
}

Case Pool(std::string_view op, const std::vector<double>& x, int64_t kernel, Attributes attributes,
          const std::vector<double>& expected, Types types = kFloats) {
  attributes.Set("kernel", Ints{kernel});
  return {
      {op, {Signal(x)}, attributes}, {Signal(expected)}, types, op == "MaxPool" ? Tolerance() : kApproximate};
}

std::vector<Case> Pools() {
  const Attribute ceil_mode{"ceil_mode", int64_t{1}};
  const Attribute count_padding{"count_include_pad", int64_t{1}};
  const Attribute stride_two{"strides", Ints{2}};
  const Attribute square{"kernel", Ints{2, 2}};
  const Attributes overhanging = {square, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}, ceil_mode};
  return {
      Pool("MaxPool", {1, 5, 2, 3, 7}, 2, {}, {5, 5, 3, 7}, kNumbers),
      Pool("MaxPool", {1, 5, 2, 3, 7}, 2, {stride_two}, {5, 3}, kNumbers),
      Pool("MaxPool", {1, 5, 2, 3, 7}, 2, {stride_two, ceil_mode}, {5, 3, 7}, kNumbers),
      Pool("MaxPool", {1, 5, 2, 3, 7}, 2, {{"dilations", Ints{2}}}, {2, 5, 7}, kNumbers),
      Pool("MaxPool", {1, kNaN, 2, 3}, 2, {}, {kNaN, kNaN, 3}),
      // A pool's own padding takes no part, unlike zeros in its input.
      Pool("MaxPool", {-3, -1}, 2, {{"pads", Ints{1, 1}}}, {-3, -1, -1}),
      Pool("MaxPool", {0, -3, -1, 0}, 2, {}, {0, -1, 0}),
      Pool("MaxPool", {4}, 2, {{"pads", Ints{1, 1}}, {"dilations", Ints{2}}}, {-kInf}, kNumbers),
      // A fourth window would start in the end padding.
      {{"MaxPool", {Count({1, 5, 5, 1})}, overhanging},
       {F32({1, 3, 3, 1}, {0, 2, 4, 10, 12, 14, 20, 22, 24})}},
      {{"AveragePool", {Count({1, 5, 5, 1})}, overhanging},
       {F32({1, 3, 3, 1}, {0, 1.5, 3.5, 7.5, 9, 11, 17.5, 19, 21})}},
      {{"MaxPool", {Count({1, 2, 2, 2, 2})}, {{"kernel", Ints{2, 1, 2}}}},
       {F32({1, 1, 2, 1, 2}, {10, 11, 14, 15})}},
      {{"AveragePool", {Count({2, 2, 2, 2})}, {square}}, {F32({2, 1, 1, 2}, {3, 4, 11, 12})}, kFloats},
      Pool("AveragePool", {3, 6, 9}, 3, {{"pads", Ints{1, 1}}}, {4.5, 6, 7.5}),
      Pool("AveragePool", {3, 6, 9}, 3, {{"pads", Ints{1, 1}}, count_padding}, {3, 6, 5}),
      // Two before and one after, all of which count.
      Pool("AveragePool", {4, 8, 12}, 4, {{"auto_pad", "same_lower"}, count_padding}, {3, 6, 6}),
      // The last window has one element, one of padding, and one that only ceil_mode adds.
      Pool("AveragePool", {3, 6, 9, 12}, 3,
           {{"strides", Ints{3}}, {"pads", Ints{0, 1}}, ceil_mode, count_padding}, {6, 6}),
      Pool("AveragePool", {4}, 2, {{"pads", Ints{1, 1}}, {"dilations", Ints{2}}}, {0}),
      Pool("AveragePool", {3, 6, 9}, 2, {stride_two, ceil_mode, {"divide", 0}}, {9, 9}),
      ArgMax({1, 5, 5, 3, 7}, {{"kernel", Ints{2}}}, {1, 1, 2, 4}, kNumbers),
      ArgMax({1, kNaN, kNaN, 9}, {{"kernel", Ints{3}}}, {1, 1}, kFloats),
      ArgMax({4}, {{"kernel", Ints{2}}, {"pads", Ints{1, 1}}, {"dilations", Ints{2}}}, {-1}, kNumbers),
      {{"ArgMaxPool", {F32({2, 2, 2, 1}, {0, 1, 3, 2, 4, 6, 5, 1})}, {square}},
       {Integers(DataType::kInt64, {2, 1, 1, 1}, {2, 1})}},
  };
}

/// Before the pool the result is that of the convolution of this image above, less 5: -1, 1; 5, 7.
Case Pooled(Attributes attributes, const Shape& shape, const std::vector<double>& expected) {
  attributes.Set("pool_kernel", Ints{2, 2});
  return {{"PooledConv", {Count({1, 3, 3, 1}, 1), F32({1, 2, 2, 1}, {1, 0, 2, -1}), Row({-5})}, attributes},
          {F32(shape, expected)},
          kFloats};
}

std::vector<Case> PooledConvolutions() {
  const Ints ones = {1, 1};
  const Ints twos = {2, 2};
  return {
      Pooled({{"pool_strides", ones}, {"pool_pads", Ints{0, 0, 0, 0}}}, {1, 1, 1, 1}, {7}),
      Pooled({{"pool_strides", ones}, {"pool_pads", Ints{1, 1, 0, 0}}}, {1, 2, 2, 1}, {-1, 1, 5, 7}),
      Pooled({{"pool_strides", ones}, {"pool_pads", Ints{1, 1, 0, 0}}, {"activation", "Relu"}}, {1, 2, 2, 1},
             {0, 1, 5, 7}),
      Pooled({{"pool_strides", twos}, {"pool_pads", Ints{2, 0, 0, 0}}}, {1, 2, 1, 1}, {-kInf, 7}),
      Pooled({{"pool_strides", twos}, {"pool_pads", Ints{1, 0, 0, 0}}}, {1, 1, 1, 1}, {1}),
      Pooled({{"pool_strides", twos}, {"pool_pads", Ints{1, 0, 0, 0}}, {"pool_ceil_mode", 1}}, {1, 2, 1, 1},
             {1, 7}),
  };
}

}  // namespace

std::vector<Case> WindowCases() {
  return Together({Convolutions(), Transposed(), Pools(), PooledConvolutions()});
}

}  // namespace plait::test
