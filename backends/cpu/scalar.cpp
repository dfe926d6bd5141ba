/// Casts, comparisons, logic, selection, and arithmetic on other types than f32. Each is one loop over dense
/// elements, which the compiler vectorises for the baseline; strided operands are first copied to the stack.
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/chunks.hpp"
#include "backends/cpu/loop_nest.hpp"
#include "backends/cpu/types.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"

namespace plait::cpu {
namespace {

constexpr size_t kMostInputs = 3;
/// The most elements in one call of a dense loop.
constexpr int64_t kBlock = 512;

using Sources = std::array<const void*, kMostInputs>;
/// Returns false if it met a divisor of zero. `y` may be one of `x`.
using DenseLoop = bool (*)(Sources x, void* y, int64_t count);

/// Hands out the blocks of one input as dense elements.
class Stage {
 public:
  const void* Dense(const PlannedTensor& x, int64_t offset, int64_t stride, int64_t count) {
    const auto bytes = ElementBytes(x.type);
    const std::byte* from = x.As<const std::byte>() + offset * bytes;
    if (stride == 1) {
      return from;
    }
    // A broadcast element is spread only once, and by doubling.
    if (from != from_ || count > count_) {
      int64_t done = stride == 0 ? std::min<int64_t>(count, 16) : count;
      CopyChunks(done, bytes, elements_.data(), bytes, from, stride * bytes);
      for (; done < count; done *= 2) {
        std::memcpy(&elements_[done * bytes], elements_.data(), std::min(done, count - done) * bytes);
      }
      from_ = from;
      count_ = count;
    }
    return elements_.data();
  }

 private:
  const std::byte* from_ = nullptr;
  int64_t count_ = 0;
  alignas(int64_t) std::array<std::byte, kBlock * sizeof(int64_t)> elements_;
};

class Scalar : public Workload {
 public:
  Scalar(const Kernels& kernels, DenseLoop loop) : Workload(kernels, "scalar"), loop_(loop) {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const final { return true; }
  bool CanOverwrite(size_t /*input*/) const final { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const final {
    const PlannedTensor& y = tensors.Output();
    const auto input = [&](size_t i) -> const PlannedTensor& {
      return tensors.HasInput(i) ? tensors.Input(i) : y;
    };
    ExecutionData data{.kernel = Kernel()};
    data.SetState(State::Of(NestOver(y.shape, input(0), input(1), input(2), y)));
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const final {
    const State& planes = data.State<State>();
    const int64_t bytes = ElementBytes(tensors.Output().type);
    std::atomic<bool> has_failed = false;
    planes.ForEachPiece(context, [&](Offsets<kMostInputs + 1> row, int64_t rows, int64_t columns) {
      std::array<Stage, kMostInputs> stages;
      for (; rows > 0; --rows, planes.rows.Advance(row, 1)) {
        auto at = row;
        for (int64_t left = columns; left > 0; left -= kBlock, planes.columns.Advance(at, kBlock)) {
          const int64_t count = std::min(left, kBlock);
          Sources x{};
          for (size_t i = 0; i < tensors.inputs.size(); ++i) {
            x[i] = stages[i].Dense(tensors.Input(i), at[i], planes.columns.strides[i], count);
          }
          if (!Apply(x, tensors.Output().As<std::byte>() + at.back() * bytes, count)) {
            has_failed = true;
          }
        }
      }
    });
    if (has_failed) {
      Fail(ErrorCode::kInvalidArgument, "integer division by zero");
    }
  }

 protected:
  virtual bool Apply(Sources x, void* y, int64_t count) const { return loop_(x, y, count); }

 private:
  using State = Planes<kMostInputs + 1>;

  DenseLoop loop_;
};

/// Applies a stateless `Function` to inputs of these types.
template <class Function, class... In>
bool Map(Sources x, void* y, int64_t count) {
  const auto element = [&]<size_t... kInput>(int64_t i, std::index_sequence<kInput...>) {
    return Function()(static_cast<In>(static_cast<const Stored<In>*>(x[kInput])[i])...);
  };
  constexpr auto kInputs = std::index_sequence_for<In...>();
  using Out = Stored<decltype(element(0, kInputs))>;
  // A fixed count and a local result are what lets GCC vectorise at -O2.
  constexpr int64_t kGroup = 16;
  int64_t done = 0;
  for (; done + kGroup <= count; done += kGroup) {
    std::array<Out, kGroup> group;
    for (int64_t i = 0; i < kGroup; ++i) {
      group[i] = element(done + i, kInputs);
    }
    std::memcpy(static_cast<Out*>(y) + done, group.data(), sizeof(group));
  }
  for (; done < count; ++done) {
    const Out result = element(done, kInputs);
    std::memcpy(static_cast<Out*>(y) + done, &result, sizeof(result));
  }
  return true;
}

template <class Function, class... In>
std::unique_ptr<IWorkload> Create(const Offer& offer) {
  return std::make_unique<Scalar>(offer.kernels, Map<Function, In...>);
}

// Casts.

template <class To>
struct CastTo {
  template <class From>
  To operator()(From x) const {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      using Limits = std::numeric_limits<To>;
      if (x >= static_cast<From>(Limits::max())) {
        return Limits::max();
      }
      return std::isnan(x) ? 0 : static_cast<To>(std::max(x, static_cast<From>(Limits::min())));
    } else {
      return static_cast<To>(x);
    }
  }
};

std::optional<HalfType> HalfTypeOf(DataType type) {
  if (type == DataType::kFloat16 || type == DataType::kBFloat16) {
    return type == DataType::kFloat16 ? HalfType::kFloat16 : HalfType::kBFloat16;
  }
  return std::nullopt;
}

/// A cast from or to a 16-bit float, by way of f32. The loop converts between that and the other type, if it
/// is yet another.
class HalfCast final : public Scalar {
 public:
  HalfCast(const Kernels& kernels, DataType from, DataType to, DenseLoop loop)
      : Scalar(kernels, loop),
        from_(HalfTypeOf(from)),
        to_(HalfTypeOf(to)),
        is_direct_(from == DataType::kFloat32 || to == DataType::kFloat32) {}

 private:
  bool Apply(Sources x, void* y, int64_t count) const override {
    std::array<float, kBlock> buffer;
    const auto* wide = is_direct_ ? static_cast<const float*>(x[0]) : buffer.data();
    if (from_) {
      Table().widen(*from_, static_cast<const uint16_t*>(x[0]),
                    is_direct_ ? static_cast<float*>(y) : buffer.data(), count);
    } else if (!is_direct_) {
      Scalar::Apply(x, buffer.data(), count);
    }
    if (to_) {
      Table().narrow(*to_, wide, static_cast<uint16_t*>(y), count);
    } else if (!is_direct_) {
      Scalar::Apply({wide}, y, count);
    }
    return true;
  }

  std::optional<HalfType> from_;
  std::optional<HalfType> to_;
  bool is_direct_;
};

/// Whether a cast by way of f32 could round twice. An integer that f32 must round overflows f16 anyway.
bool RoundsTwice(DataType from, DataType to) {
  return (from == DataType::kFloat64 && HalfTypeOf(to)) ||
         (to == DataType::kBFloat16 && IsInteger(from) && BitsOf(from) > 16);
}

template <class Make>
std::unique_ptr<IWorkload> ForCastType(DataType type, const Make& make) {
  return ForType<float, double, int64_t, int32_t, int16_t, int8_t, uint32_t, uint16_t, uint8_t, bool>(
      HalfTypeOf(type) ? DataType::kFloat32 : type, make);
}

std::unique_ptr<IWorkload> Cast(const Offer& offer, DataType from) {
  const DataType to = offer.node.outputs[0].element;
  const auto create = [&](DenseLoop loop) -> std::unique_ptr<IWorkload> {
    if (HalfTypeOf(from) || HalfTypeOf(to)) {
      return RoundsTwice(from, to) ? nullptr : std::make_unique<HalfCast>(offer.kernels, from, to, loop);
    }
    return std::make_unique<Scalar>(offer.kernels, loop);
  };
  return ForCastType(from, [&]<class From>(From) {
    return ForCastType(to, [&]<class To>(To) { return create(Map<CastTo<To>, From>); });
  });
}

// Arithmetic and logic.

using Negate = Wrapping<std::negate<>>;

struct Absolute {
  template <class T>
  T operator()(T x) const {
    return std::signbit(x) ? Negate()(x) : x;
  }
};

struct Rectify {
  template <class T>
  T operator()(T x) const {
    return Greatest()(x, T{0});
  }
};

// The processor traps on the lowest integer over -1.
struct Quotient {
  template <class T>
  T operator()(T a, T b) const {
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? Negate()(a) : static_cast<T>(a / b);
  }
};
struct Remainder {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_floating_point_v<T>) {
      return std::fmod(a, b);
    } else {
      return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : static_cast<T>(a % b);
    }
  }
};

struct Choose {
  template <class T>
  T operator()(bool condition, T a, T b) const {
    return condition ? a : b;
  }
};

template <class Make>
std::unique_ptr<IWorkload> ForNumber(DataType type, const Make& make) {
  return ForType<double, int64_t, int32_t, int8_t, uint8_t>(type, make);
}

template <class Function>
std::unique_ptr<IWorkload> OfOne(const Offer& offer, DataType type) {
  return ForNumber(type, [&]<class T>(T) { return Create<Function, T>(offer); });
}

template <class Function>
std::unique_ptr<IWorkload> OfTwo(const Offer& offer, DataType type) {
  return ForNumber(type, [&]<class T>(T) { return Create<Function, T, T>(offer); });
}

template <class Function, class T>
bool Divide(Sources x, void* y, int64_t count) {
  const T* divisors = static_cast<const T*>(x[1]);
  const bool is_defined = std::is_floating_point_v<T> || std::count(divisors, divisors + count, 0) == 0;
  return is_defined && Map<Function, T, T>(x, y, count);
}

template <class Function>
std::unique_ptr<IWorkload> Division(const Offer& offer, DataType type) {
  const auto create = [&]<class T>(T) {
    return std::make_unique<Scalar>(offer.kernels, Divide<Function, T>);
  };
  return type == DataType::kFloat32 ? create(float()) : ForNumber(type, create);
}

template <class Function>
std::unique_ptr<IWorkload> Comparison(const Offer& offer, DataType type) {
  const auto create = [&]<class T>(T) { return Create<Function, T, T>(offer); };
  std::unique_ptr<IWorkload> workload = ForType<float, bool>(type, create);
  return workload != nullptr ? std::move(workload) : ForNumber(type, create);
}

template <class Function>
std::unique_ptr<IWorkload> Bitwise(const Offer& offer, DataType type) {
  const auto create = [&]<class T>(T) { return Create<Wrapping<Function>, T, T>(offer); };
  return type == DataType::kBool ? create(bool()) : ForWidth(type, create);
}

std::unique_ptr<IWorkload> Not(const Offer& offer, DataType /*type*/) {
  return Create<std::logical_not<>, bool>(offer);
}

std::unique_ptr<IWorkload> Where(const Offer& offer, DataType type) {
  const auto create = [&]<class T>(T) { return Create<Choose, bool, T, T>(offer); };
  return type == DataType::kBool ? create(bool()) : ForWidth(type, create);
}

struct Entry {
  std::string_view op;
  /// `type` is that of the last input.
  std::unique_ptr<IWorkload> (*create)(const Offer& offer, DataType type);
};

constexpr Entry kEntries[] = {
    {"Abs", OfOne<Absolute>},
    {"Neg", OfOne<Negate>},
    {"Relu", OfOne<Rectify>},
    {"Add", OfTwo<Plus>},
    {"Sub", OfTwo<Wrapping<std::minus<>>>},
    {"Mul", OfTwo<Times>},
    {"Min", OfTwo<Least>},
    {"Max", OfTwo<Greatest>},
    {"Div", Division<Quotient>},
    {"Rem", Division<Remainder>},
    {"Equal", Comparison<std::equal_to<>>},
    {"Less", Comparison<std::less<>>},
    {"LessOrEqual", Comparison<std::less_equal<>>},
    {"And", Bitwise<std::bit_and<>>},
    {"Or", Bitwise<std::bit_or<>>},
    {"Xor", Bitwise<std::bit_xor<>>},
    {"Not", Not},
    {"Where", Where},
    {"Cast", Cast},
};

}  // namespace

std::unique_ptr<IWorkload> CreateScalar(const Offer& offer) {
  const auto* entry = std::ranges::find(kEntries, offer.node.op, &Entry::op);
  return entry != std::end(kEntries) ? entry->create(offer, offer.node.inputs.back().type->element) : nullptr;
}

}  // namespace plait::cpu
