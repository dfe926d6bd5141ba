/// Tensors as the tables of cases write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include <plait/tensor.hpp>

namespace plait::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Array {
  DataType type = DataType::kFloat32;
  Shape shape;
  std::vector<std::byte> bytes;

  double operator[](int64_t index) const;
  Array As(DataType other) const;
};

Array Zeros(DataType type, const Shape& shape);
/// Converts as Cast does.
Array Of(DataType type, const Shape& shape, const std::vector<double>& values);
/// For integers that a double cannot hold. A u64 is given by its bits.
Array Integers(DataType type, const Shape& shape, const std::vector<int64_t>& values);

Array F32(const Shape& shape, const std::vector<double>& values);
Array Bools(const Shape& shape, const std::vector<double>& values);
/// A one-dimensional f32 tensor.
Array Row(const std::vector<double>& values);
/// A one-dimensional i64 tensor, as shapes and axes are given.
Array List(const std::vector<int64_t>& values);
/// f32: first, first + step, and so on.
Array Count(const Shape& shape, double first = 0, double step = 1);

/// A float may be off by absolute + relative * |expected|. Integers, infinities and NaN never may.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// A few f32 roundings, as a polynomial or a reciprocal makes.
inline constexpr Tolerance kApproximate{.relative = 2e-6, .absolute = 1e-6};

/// Empty if they agree; otherwise the first difference, in words.
std::string Difference(const Array& actual, const Array& expected, Tolerance tolerance);

}  // namespace plait::test
