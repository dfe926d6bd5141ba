/// Holds the vector functions to the errors that docs/cpu.md states.
#include <bit>
#include <cmath>
#include <numbers>

#include "backends/cpu/probe.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

constexpr double kSmallestNormal = std::numeric_limits<float>::min();

double Sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

struct Function {
  std::string_view op;
  double (*exact)(double);
  Tolerance bound;
};

// A result within a few times the smallest normal number may be flushed to zero on the way.
constexpr double kFlushed = 2 * kSmallestNormal;

constexpr Function kFunctions[] = {
    {"Exp", [](double x) { return std::exp(x); }, {2e-7, kFlushed}},
    {"Log", [](double x) { return std::log(x); }, {3e-7}},
    {"Sqrt", [](double x) { return std::sqrt(x); }, {6e-8}},
    {"Sin", [](double x) { return std::sin(x); }, {2e-7}},
    {"Cos", [](double x) { return std::cos(x); }, {2e-7}},
    {"Atan", [](double x) { return std::atan(x); }, {2e-7}},
    {"Floor", [](double x) { return std::floor(x); }, {}},
    {"Ceil", [](double x) { return std::ceil(x); }, {}},
    {"Sigmoid", Sigmoid, {3e-7, kFlushed}},
    {"Tanh", [](double x) { return std::tanh(x); }, {3e-7}},
    {"Erf", [](double x) { return std::erf(x); }, {5e-7}},
    {"Swish", [](double x) { return x * Sigmoid(x); }, {4e-7, 100 * kFlushed}},
    {"Gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }, {4e-7, 1e-7}},
    {"GeluTanh",
     [](double x) { return x * Sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)); },
     {4e-7, 1e-7}},
};

/// Normal numbers of every size, a fine grid where the functions bend, and the special values.
Array Arguments() {
  std::vector<double> values{0.0, -0.0, kInf, -kInf, kNaN, 88.72, 88.73, -87.3, 0x1p23 - 0.5, 0.5 - 0x1p23};
  for (uint32_t bits = 0x00800000; bits < 0x7f800000; bits += 40009) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  for (int step = -50000; step <= 50000; ++step) {
    values.push_back(step / 5000.0);
  }
  // The floats nearest to the zeros of the sine and the cosine.
  for (int64_t quarters = 1; quarters < 100'000'000; quarters += 1 + quarters / 1000) {
    values.push_back(static_cast<double>(quarters) * std::numbers::pi / 2);
  }
  return Row(values);
}

TEST_CASE("The vector functions are within their stated errors") {
  const Array x = Arguments();
  for (const Function& function : kFunctions) {
    std::vector<double> exact;
    for (int64_t i = 0; i < x.shape[0]; ++i) {
      const double value = function.exact(x[i]);
      exact.push_back(std::abs(value) > std::numeric_limits<float>::max() ? value * kInf : value);
    }
    const Array expected = Of(DataType::kFloat64, x.shape, exact);
    for (const Subject& table : Tables()) {
      INFO(table.name << ": " << function.op);
      const Array y = Observe(table, {function.op, {x}}, {}).outputs[0];
      const std::string difference = Difference(y.As(DataType::kFloat64), expected, function.bound);
      INFO(difference);
      CHECK(difference.empty());
    }
  }
}

}  // namespace
}  // namespace plait::test
