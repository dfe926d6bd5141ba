#include <cmath>
#include <functional>

#include "backends/ref/activation.hpp"
#include "backends/ref/kernel.hpp"
#include "backends/ref/walk.hpp"
#include "backends/ref/wide.hpp"
#include "core/fail.hpp"

namespace plait::ref {
namespace {

/// Calls `visit(offsets of the inputs, position in the output)` for each element.
template <class Visit>
void ForEachElement(const Call& call, const Visit& visit) {
  const Shape& shape = call.Output().shape;
  const auto strides = [&](size_t input) {
    return call.HasInput(input) ? BroadcastTo(call.Input(input), shape).strides : Strides();
  };
  Walk(shape, {strides(0), strides(1), strides(2)}).ForEach(visit);
}

template <class T, class Function>
void Map(const Call& call, const Function& function) {
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  ForEachElement(call, [&](const Walk::Offsets& at, int64_t position) {
    Store(y, position, function(Load<T>(x, at[0])));
  });
}

template <class A, class B, class Function>
void Zip(const Call& call, const Function& function) {
  const PlannedTensor& a = call.Input(0);
  const PlannedTensor& b = call.Input(1);
  const PlannedTensor& y = call.Output();
  ForEachElement(call, [&](const Walk::Offsets& at, int64_t position) {
    Store(y, position, function(Load<A>(a, at[0]), Load<B>(b, at[1])));
  });
}

template <double (*kFunction)(double)>
void OfFloat(const Call& call) {
  Map<double>(call, kFunction);
}

template <auto kFunction>
void Unary(const Call& call) {
  WithWideType(call.Input(0).type, [&]<class T>(T) { Map<T>(call, kFunction); });
}

template <auto kFunction>
void Binary(const Call& call) {
  WithWideType(call.Input(0).type, [&]<class T>(T) { Zip<T, T>(call, kFunction); });
}

void OfActivation(const Call& call) {
  Map<double>(call, [&](double x) { return Activate(call.activation, x); });
}

[[noreturn]] void FailDivisionByZero() {
  Fail(ErrorCode::kInvalidArgument, "integer division by zero");
}

constexpr auto kNegate = []<class T>(T x) { return static_cast<T>(-Wrapping(x)); };
constexpr auto kAbsolute = []<class T>(T x) { return std::signbit(x) ? kNegate(x) : x; };
constexpr auto kRelu = []<class T>(T x) { return kMaximum(x, T{0}); };

constexpr auto kDivide = []<class T>(T a, T b) {
  if (!kIsFloat<T> && b == 0) {
    FailDivisionByZero();
  }
  // The processor traps on the lowest integer over -1.
  return std::is_same_v<T, int64_t> && b == static_cast<T>(-1) ? kNegate(a) : a / b;
};

constexpr auto kRemainder = []<class T>(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return std::fmod(a, b);
  } else {
    return kSubtract(a, kMultiply(kDivide(a, b), b));
  }
};

template <class Function>
void Bitwise(const Call& call) {
  Zip<int64_t, int64_t>(call, Function());
}

/// Exact, where std::pow would round past 2^53. A negative exponent gives a quotient, which truncates.
template <class Base, class Exponent>
Base IntegerPower(Base base, Exponent exponent) {
  const bool reciprocal = std::signbit(exponent);
  Base factor = reciprocal ? kDivide(Base{1}, base) : base;
  Base power = 1;
  for (uint64_t bits = Wrapping(kAbsolute(exponent)); bits != 0; bits >>= 1) {
    power = (bits & 1) != 0 ? kMultiply(power, factor) : power;
    factor = kMultiply(factor, factor);
  }
  return power;
}

void Pow(const Call& call) {
  WithWideType(call.Input(0).type, [&]<class Base>(Base) {
    WithWideType(call.Input(1).type, [&]<class Exponent>(Exponent) {
      if constexpr (kIsFloat<Base> || kIsFloat<Exponent>) {
        Zip<double, double>(call, static_cast<double (*)(double, double)>(std::pow));
      } else {
        Zip<Base, Exponent>(call, IntegerPower<Base, Exponent>);
      }
    });
  });
}

void Where(const Call& call) {
  ForEachElement(call, [&](const Walk::Offsets& at, int64_t position) {
    const size_t chosen = Load<int64_t>(call.Input(0), at[0]) != 0 ? 1 : 2;
    CopyElement(call.Input(chosen), at[chosen], call.Output(), position);
  });
}

/// A double that a narrower float type rounds as it would round `value` itself. Rounding twice to nearest can
/// land on a false tie, so the bits that a double cannot hold are folded into one that it can.
template <class T>
double RoundToOdd(T value) {
  constexpr T kDropped = 0x7ff;
  const auto nearest = static_cast<double>(value);
  const bool exact = std::abs(nearest) < 0x1p53 || (value & kDropped) == 0;
  return exact ? nearest : static_cast<double>((value & ~kDropped) | (kDropped + 1));
}

void Cast(const Call& call) {
  const DataType to = call.Output().type;
  WithWideType(call.Input(0).type, [&]<class T>(T) {
    if constexpr (!kIsFloat<T>) {
      if (to == DataType::kFloat64) {
        return Map<double>(call, std::identity());
      }
      if (IsFloat(to)) {
        return Map<T>(call, RoundToOdd<T>);
      }
    }
    Map<T>(call, std::identity());
  });
}

/// Unsigned integers carry the bits, since a float would not keep those of a denormal or a NaN.
void BitCast(const Call& call) {
  using enum DataType;
  constexpr DataType kCarriers[] = {kUInt4, kUInt8, kUInt16, kUInt32, kUInt64};
  const PlannedTensor& x = call.Input(0);
  const PlannedTensor& y = call.Output();
  const DataType bits = *std::ranges::find(kCarriers, BitsOf(x.type), BitsOf);
  ForEachElement(call, [&](const Walk::Offsets& at, int64_t position) {
    StoreInt(y.type == kBool ? kBool : bits, y.data, position, LoadInt(bits, x.data, at[0]));
  });
}

constexpr KernelDef kKernels[] = {
    {"Abs", Unary<kAbsolute>},
    {"Neg", Unary<kNegate>},
    {"Relu", Unary<kRelu>},
    {"Exp", OfFloat<std::exp>},
    {"Log", OfFloat<std::log>},
    {"Sqrt", OfFloat<std::sqrt>},
    {"Erf", OfFloat<std::erf>},
    {"Sin", OfFloat<std::sin>},
    {"Cos", OfFloat<std::cos>},
    {"Atan", OfFloat<std::atan>},
    {"Floor", OfFloat<std::floor>},
    {"Ceil", OfFloat<std::ceil>},
    {"Sigmoid", OfActivation},
    {"Tanh", OfActivation},
    {"Clip", OfActivation},
    {"LeakyRelu", OfActivation},
    {"HardSigmoid", OfActivation},
    {"HardSwish", OfActivation},
    {"Swish", OfActivation},
    {"Gelu", OfActivation},
    {"GeluTanh", OfActivation},
    {"Add", Binary<kAdd>},
    {"Sub", Binary<kSubtract>},
    {"Mul", Binary<kMultiply>},
    {"Div", Binary<kDivide>},
    {"Rem", Binary<kRemainder>},
    {"Min", Binary<kMinimum>},
    {"Max", Binary<kMaximum>},
    {"Pow", Pow},
    {"Equal", Binary<std::equal_to<>{}>},
    {"Less", Binary<std::less<>{}>},
    {"LessOrEqual", Binary<std::less_equal<>{}>},
    {"Not", Unary<std::logical_not<>{}>},
    {"And", Bitwise<std::bit_and<>>},
    {"Or", Bitwise<std::bit_or<>>},
    {"Xor", Bitwise<std::bit_xor<>>},
    {"Where", Where},
    {"Cast", Cast},
    {"BitCast", BitCast},
};

}  // namespace

std::span<const KernelDef> ElementwiseKernels() {
  return kKernels;
}

}  // namespace plait::ref
