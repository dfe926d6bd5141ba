/// Casts, comparisons, logic, selection and integer arithmetic on the common types. Models use these for
/// masks, indices and camera bytes, so one plain loop for each type is quick enough, and serves every
/// instruction set.
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/loop_nest.hpp"

namespace plait::cpu {
namespace {

/// A bool is read as its byte, since a caller's may hold any value.
template <class T>
T Read(const void* data, int64_t index) {
  using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  return static_cast<T>(static_cast<const Stored*>(data)[index]);
}

/// The part of a workload that depends on the number of inputs alone.
template <size_t Inputs>
class Scalar final : public Workload {
 public:
  using Sources = std::array<const void*, Inputs>;
  using At = Offsets<Inputs + 1>;
  using Row = void (*)(Sources x, void* y, At at, Loop<Inputs + 1> columns);

  Scalar(const Kernels& kernels, Row row) : Workload(kernels, "scalar"), row_(row) {}

  bool AcceptsStrides(size_t /*input*/, const PlannedTensor& /*tensor*/) const override { return true; }
  bool CanOverwrite(size_t /*input*/) const override { return true; }

  ExecutionData Plan(const WorkingMemDescriptor& tensors, size_t /*workers*/) const override {
    const auto nest = [&]<size_t... kInput>(std::index_sequence<kInput...>) {
      return NestOver(tensors.Output().shape, tensors.Input(kInput)..., tensors.Output());
    };
    ExecutionData data{.kernel = Kernel()};
    data.SetState(State::Of(nest(std::make_index_sequence<Inputs>())));
    return data;
  }

  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const override {
    const State& planes = data.State<State>();
    Sources x{};
    std::ranges::transform(tensors.inputs, x.begin(), &PlannedTensor::data);
    planes.ForEachPiece(context, [&](At at, int64_t rows, int64_t columns) {
      for (int64_t row = 0; row < rows; ++row, planes.rows.Advance(at, 1)) {
        row_(x, tensors.Output().data, at, {columns, planes.columns.strides});
      }
    });
  }

 private:
  using State = Planes<Inputs + 1>;

  Row row_;
};

/// A workload that applies a stateless `Function` to inputs of these types.
template <class... In, class Function>
std::unique_ptr<IWorkload> Map(const Offer& offer, Function /*function*/) {
  constexpr size_t kInputs = sizeof...(In);
  using Base = Scalar<kInputs>;
  const auto row = [](typename Base::Sources x, void* y, typename Base::At at, Loop<kInputs + 1> columns) {
    const auto element = [&]<size_t... kInput>(std::index_sequence<kInput...>) {
      return Function()(Read<In>(x[kInput], at[kInput])...);
    };
    for (int64_t column = 0; column < columns.size; ++column, columns.Advance(at, 1)) {
      const auto result = element(std::index_sequence_for<In...>());
      std::memcpy(static_cast<std::byte*>(y) + at[kInputs] * sizeof(result), &result, sizeof(result));
    }
  };
  return std::make_unique<Base>(offer.kernels, row);
}

/// Calls `make(T())` for the one of `Types` that is `type`, if any.
template <class... Types, class Make>
std::unique_ptr<IWorkload> ForType(DataType type, const Make& make) {
  std::unique_ptr<IWorkload> workload;
  ((type == DataTypeOf<Types>() ? void(workload = make(Types())) : void()), ...);
  return workload;
}

template <class Make>
std::unique_ptr<IWorkload> ForCommonType(DataType type, const Make& make) {
  return ForType<float, int64_t, int32_t, uint8_t, bool>(type, make);
}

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

/// In the unsigned type, where overflow wraps.
template <class Function>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    using Bits = std::make_unsigned_t<T>;
    return static_cast<T>(Function()(static_cast<Bits>(a), static_cast<Bits>(b)));
  }
};

template <class Function>
std::unique_ptr<IWorkload> Arithmetic(const Offer& offer, DataType type) {
  return ForType<int64_t, int32_t>(type, [&]<class T>(T) { return Map<T, T>(offer, Wrapping<Function>()); });
}

template <class Function>
std::unique_ptr<IWorkload> Comparison(const Offer& offer, DataType type) {
  return ForCommonType(type, [&]<class T>(T) { return Map<T, T>(offer, Function()); });
}

template <class Function>
std::unique_ptr<IWorkload> Logic(const Offer& offer, DataType type) {
  return type == DataType::kBool ? Map<bool, bool>(offer, Function()) : nullptr;
}

std::unique_ptr<IWorkload> Not(const Offer& offer, DataType /*type*/) {
  return Map<bool>(offer, std::logical_not<>());
}

std::unique_ptr<IWorkload> Where(const Offer& offer, DataType type) {
  return ForCommonType(type, [&]<class T>(T) {
    return Map<bool, T, T>(offer, [](bool condition, T a, T b) { return condition ? a : b; });
  });
}

std::unique_ptr<IWorkload> Cast(const Offer& offer, DataType type) {
  return ForCommonType(type, [&]<class From>(From) {
    return ForCommonType(offer.node.outputs[0].element,
                         [&]<class To>(To) { return Map<From>(offer, CastTo<To>()); });
  });
}

struct Entry {
  std::string_view op;
  /// `type` is that of the last input.
  std::unique_ptr<IWorkload> (*create)(const Offer& offer, DataType type);
};

constexpr Entry kEntries[] = {
    {"Add", Arithmetic<std::plus<>>},
    {"Sub", Arithmetic<std::minus<>>},
    {"Mul", Arithmetic<std::multiplies<>>},
    {"Equal", Comparison<std::equal_to<>>},
    {"Less", Comparison<std::less<>>},
    {"LessOrEqual", Comparison<std::less_equal<>>},
    {"And", Logic<std::logical_and<>>},
    {"Or", Logic<std::logical_or<>>},
    {"Xor", Logic<std::not_equal_to<>>},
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
