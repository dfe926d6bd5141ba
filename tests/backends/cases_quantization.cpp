#include "backends/cases.hpp"

namespace plait::test {
namespace {

using enum DataType;
using Numbers = std::vector<double>;
using Ints = std::vector<int64_t>;

Array Scalar(DataType type, double value) {
  return Of(type, {}, {value});
}

Array Filled(DataType type, const Shape& shape, double value) {
  return Of(type, shape, Numbers(shape.Elements(), value));
}

Case Quantized(const Numbers& x, double scale, DataType type, double zero_point, const Numbers& y) {
  return {{"Quantize", {Row(x), Scalar(kFloat32, scale), Scalar(type, zero_point)}},
          {Of(type, {std::ssize(y)}, y)}};
}

Case Dequantized(const Numbers& x, double scale, DataType type, double zero_point, const Numbers& y) {
  return {{"Dequantize", {Of(type, {std::ssize(x)}, x), Scalar(kFloat32, scale), Scalar(type, zero_point)}},
          {Row(y)}};
}

std::vector<Case> Conversions() {
  const Numbers extremes = {-kInf, -1e30, -5e6, 5e6, 1e30, kInf, kNaN};
  const auto saturated = [&](DataType type, double low, double high) {
    return Quantized(extremes, 1, type, 3, {low, low, low, high, high, high, 3});
  };
  return {
      // Ties go to even before the zero point is added.
      Quantized({0.5, 1.5, 2.5, -0.5}, 1, kUInt8, 1, {1, 3, 3, 1}),
      Quantized({-5, -3, 3, 5, 300}, 2, kInt8, -1, {-3, -3, 1, 1, 127}),
      saturated(kUInt4, 0, 15),
      saturated(kInt4, -8, 7),
      saturated(kUInt8, 0, 255),
      saturated(kInt8, -128, 127),
      saturated(kUInt16, 0, 65535),
      saturated(kInt16, -32768, 32767),
      Quantized({-1, 0, 1}, 0, kInt8, 5, {-128, 5, 127}),
      Quantized({}, 1, kInt8, 0, {}),
      {{"Quantize", {Count({2, 3}, 2, 2), F32({2, 1}, {2, 4}), Of(kUInt8, {3}, {0, 10, 20})}},
       {Of(kUInt8, {2, 3}, {1, 12, 23, 2, 12, 23})}},
      Dequantized({0, 3, 128, 255}, 2, kUInt8, 128, {-256, -250, 0, 254}),
      Dequantized({-128, 127}, 0.5, kInt8, 127, {-127.5, 0}),
      Dequantized({-8, 7, 0}, 2, kInt4, -8, {0, 30, 16}),
      Dequantized({0, 15, 1}, 2, kUInt4, 15, {-30, 0, -28}),
      Dequantized({0, 65535}, 1, kUInt16, 65535, {-65535, 0}),
      Dequantized({-32768, 32767}, 1, kInt16, -32768, {0, 65535}),
      Dequantized({INT32_MIN, 0x1p24 + 1}, 0.5, kInt32, 0, {-0x1p30, 0x1p23}),
      {{"Dequantize", {Of(kInt8, {2, 2}, {1, 2, 3, 4}), Row({1, 10}), Of(kInt8, {2, 1}, {1, -1})}},
       {F32({2, 2}, {0, 10, 4, 50})}},
  };
}

/// The product of a row and a column whose elements are all `a` and all `b`.
Case Dot(int64_t depth, const Array& a, double a_zero, const Array& b, double b_zero, double sum) {
  return {{"IntegerMatMul",
           {Filled(a.type, {1, depth}, a[0]), Filled(b.type, {depth, 1}, b[0]), Scalar(a.type, a_zero),
            Scalar(b.type, b_zero)}},
          {Of(kInt32, {1, 1}, {sum})}};
}

std::vector<Case> Products() {
  const Array a = Of(kUInt8, {2, 3}, {1, 2, 3, 4, 5, 6});
  const Array b = Of(kInt8, {3, 2}, {1, 0, 0, 1, 2, -1});
  const Array top = Scalar(kUInt8, 255);
  const Array no_u8 = Scalar(kUInt8, 0);
  const Array no_i8 = Scalar(kInt8, 0);
  return {
      {{"IntegerMatMul", {a, b, no_u8, no_i8}}, {Of(kInt32, {2, 2}, {7, -1, 16, -1})}},
      {{"IntegerMatMul", {a, b, Of(kUInt8, {2, 1}, {1, 6}), Of(kInt8, {2}, {1, -1})}},
       {Of(kInt32, {2, 2}, {1, 2, 1, -4})}},
      // x86's multiply-add of bytes would saturate.
      Dot(2, top, 0, Scalar(kInt8, 127), 0, 64770),
      // An odd sum past 2^24, which f32 could not hold.
      Dot(1001, top, 0, top, 0, 65090025),
      Dot(1001, Scalar(kInt8, -128), 127, top, 0, -65090025),
      Dot(1001, no_u8, 255, Scalar(kInt8, -128), 127, 65090025),
      Dot(40000, top, 0, top, 0, 2601000000.0 - 0x1p32),
      {{"IntegerMatMul", {Of(kUInt8, {2, 0}, {}), Of(kInt8, {0, 3}, {}), top, Scalar(kInt8, 5)}},
       {Zeros(kInt32, {2, 3})}},
      // The padding stands for the zero point.
      {{"IntegerConv",
        {Of(kUInt8, {1, 3, 1}, {2, 3, 4}), Of(kInt8, {2, 2, 1}, {1, 2, 3, 4}), Scalar(kUInt8, 1),
         Of(kInt8, {2}, {0, 5})},
        {{"pads", Ints{1, 1}}}},
       {Of(kInt32, {1, 4, 2}, {2, -1, 5, -4, 8, -7, 3, -6})}},
      {{"IntegerConv",
        {Of(kInt8, {1, 1, 4}, {1, 2, 3, 4}), Of(kUInt8, {2, 1, 2}, {1, 2, 3, 4}), no_i8, no_u8},
        {{"groups", 2}}},
       {Of(kInt32, {1, 1, 2}, {5, 25})}},
      {{"IntegerConv",
        {Filled(kUInt8, {1, 3, 3, 99}, 255), Filled(kUInt8, {1, 3, 3, 99}, 255), no_u8, no_u8}},
       {Of(kInt32, {1, 1, 1, 1}, {57937275})}},
      {{"IntegerConv", {Of(kUInt8, {1, 2, 0}, {}), Of(kInt8, {3, 1, 0}, {}), top, no_i8}},
       {Zeros(kInt32, {1, 2, 3})}},
  };
}

}  // namespace

std::vector<Case> QuantizationCases() {
  return Together({Conversions(), Products()});
}

/// No element can make one of these operators fail.
}  // namespace plait::test
