/// Random graphs with control flow, on every path through the engine, against an interpreter that knows
/// nothing of passes, plans, views or arenas. Every value is a square matrix, so any node can follow any
/// other.
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "support/catch.hpp"
#include "support/mock_backend.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

constexpr int64_t kSide = 5;
constexpr size_t kFlags = 3;

struct State {
  std::map<int, Floats> values;
  std::array<bool, kFlags> flags;
};

/// A value in the graph, and its place in the interpreter's state.
struct Handle {
  Value value;
  int key;
};

using Statements = std::vector<std::function<void(State&)>>;

void Interpret(const Statements& statements, State& state) {
  std::ranges::for_each(statements, [&](const auto& statement) { statement(state); });
}

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed * 7919) {
    std::vector<Handle> pool = {{b_.Input("x", kF32, {seed % 2 == 0 ? kAny : kSide, kSide}), next_key_++}};
    for (Value& flag : flags_) {
      flag = b_.Input("flag" + std::to_string(&flag - flags_.data()), DataType::kBool, {});
    }
    shape_ = b_.Input("shape", kI64, {2});
    Grow(pool, statements_, 0, 12);
    for (const Handle output : {pool.back(), Pick(pool), Pick(pool)}) {
      b_.Output("y" + std::to_string(outputs_.size()), output.value);
      outputs_.push_back(output.key);
    }
  }

  Model Build() { return b_.Build(); }

  Tensors Expected(const Tensor& x, const std::array<bool, kFlags>& flags) const {
    State state{{{0, FloatsOf(x)}}, flags};
    Interpret(statements_, state);
    Tensors results;
    std::ranges::for_each(outputs_, [&](int key) {
      results.push_back(FloatTensor({kSide, kSide}, state.values[key]));
    });
    return results;
  }

 private:
  using Element = std::function<float(const Floats& x, const Floats& y, int64_t row, int64_t column)>;

  Handle Pick(const std::vector<Handle>& pool) {
    return pool[pool.size() - 1 - random_() % std::min<size_t>(pool.size(), 4)];
  }

  Handle Define(Statements& statements, Value value, Handle x, Handle y, const Element& element) {
    const int key = next_key_++;
    statements.emplace_back([=](State& state) {
      Floats result;
      for (int64_t index = 0; index < kSide * kSide; ++index) {
        result.push_back(element(state.values[x.key], state.values[y.key], index / kSide, index % kSide));
      }
      state.values[key] = result;
    });
    return {value, key};
  }

  Handle Plain(Statements& statements, Handle x, Handle y) {
    const auto define = [&](Value value, const Element& element) {
      return Define(statements, value, x, y, element);
    };
    const Floats weights = FloatsOf(RandomTensor({kSide, kSide}, random_() % 100));
    const auto same = [](const Floats& a, const Floats&, int64_t i, int64_t j) { return a[i * kSide + j]; };
    switch (random_() % 9) {
      case 0:
        return define(b_.Op("Add", {x.value, y.value}),
                      [](auto& a, auto& c, auto i, auto j) { return a[i * kSide + j] + c[i * kSide + j]; });
      case 1:
        return define(b_.Op("Tanh", {x.value}),
                      [](auto& a, auto&, auto i, auto j) { return std::tanh(a[i * kSide + j]); });
      case 2:
        return define(b_.Op("Transpose", {x.value}),
                      [](auto& a, auto&, auto i, auto j) { return a[j * kSide + i]; });
      case 3:
        return define(b_.Op("Slice", {x.value, b_.Ints({-1}), b_.Ints({-99}), b_.Ints({0}), b_.Ints({-1})}),
                      [](auto& a, auto&, auto i, auto j) { return a[(kSide - 1 - i) * kSide + j]; });
      case 4:
        return define(
            b_.Op("Mul",
                  {x.value, b_.Constant(TensorView::Of({}, {kSide}, std::span(weights).first(kSide)))}),
            [=](auto& a, auto&, auto i, auto j) { return a[i * kSide + j] * weights[j]; });
      case 5:
        return define(
            b_.Op("Sub", {x.value, b_.Op("Slice", {y.value, b_.Ints({1}), b_.Ints({2}), b_.Ints({0})})}),
            [](auto& a, auto& c, auto i, auto j) { return a[i * kSide + j] - c[kSide + j]; });
      case 6:
        return define(random_() % 2 == 0 ? b_.Op("Reshape", {x.value, shape_}) : b_.Op("Identity", {x.value}),
                      same);
      default:
        return define(b_.Op("MatMul", {x.value, b_.Constant(TensorView::Of({}, {kSide, kSide}, weights))}),
                      [=](auto& a, auto&, auto i, auto j) {
                        float sum = 0;
                        for (int64_t k = 0; k < kSide; ++k) {
                          sum += a[i * kSide + k] * weights[k * kSide + j];
                        }
                        return sum;
                      });
    }
  }

  /// The nodes of a nested graph, and two of its values as results.
  std::array<Handle, 2> Body(std::vector<Handle> pool, Statements& statements, int depth) {
    Grow(pool, statements, depth + 1, static_cast<int>(random_() % 4));
    return {Pick(pool), Pick(pool)};
  }

  static void Assign(State& state, std::array<int, 2> keys, const std::array<Handle, 2>& from) {
    const std::array values = {state.values[from[0].key], state.values[from[1].key]};
    state.values[keys[0]] = values[0];
    state.values[keys[1]] = values[1];
  }

  void AddIf(std::vector<Handle>& pool, Statements& statements, int depth) {
    const size_t flag = random_() % kFlags;
    std::array<Statements, 2> bodies;
    std::array<std::array<Handle, 2>, 2> results;
    const auto branch = [&](size_t which) {
      results.at(which) = Body(pool, bodies.at(which), depth);
      return Values{results.at(which)[0].value, results.at(which)[1].value};
    };
    const Values outputs = b_.If(
        flags_.at(flag), [&] { return branch(0); }, [&] { return branch(1); });
    const std::array keys = {next_key_++, next_key_++};
    statements.emplace_back([=](State& state) {
      const size_t taken = state.flags.at(flag) ? 0 : 1;
      Interpret(bodies.at(taken), state);
      Assign(state, keys, results.at(taken));
    });
    pool.insert(pool.end(), {{outputs[0], keys[0]}, {outputs[1], keys[1]}});
  }

  /// Two rounds if a flag is set, and none if not.
  void AddLoop(std::vector<Handle>& pool, Statements& statements, int depth) {
    const size_t flag = random_() % kFlags;
    const std::array initial = {Pick(pool), Pick(pool)};
    const std::array keys = {next_key_++, next_key_++};
    Statements body;
    std::array<Handle, 2> results;
    const auto round = [&](const Values& carried) {
      std::vector<Handle> inner = pool;
      inner.insert(inner.end(), {{carried[0], keys[0]}, {carried[1], keys[1]}});
      results = Body(inner, body, depth);
      return Values{carried[2], results[0].value, results[1].value, b_.Scalar(0, DataType::kBool)};
    };
    const Values outputs =
        b_.Loop(flags_.at(flag), {initial[0].value, initial[1].value, b_.Scalar(1, DataType::kBool)}, round);
    statements.emplace_back([=](State& state) {
      Assign(state, keys, initial);
      for (int rounds = state.flags.at(flag) ? 2 : 0; rounds > 0; --rounds) {
        Interpret(body, state);
        Assign(state, keys, results);
      }
    });
    pool.insert(pool.end(), {{outputs[0], keys[0]}, {outputs[1], keys[1]}});
  }

  void Grow(std::vector<Handle>& pool, Statements& statements, int depth, int nodes) {
    for (int node = 0; node < nodes; ++node) {
      const auto kind = depth < 3 ? random_() % 8 : 2;
      if (kind == 0) {
        AddIf(pool, statements, depth);
      } else if (kind == 1) {
        AddLoop(pool, statements, depth);
      } else {
        const Handle x = Pick(pool);
        pool.push_back(Plain(statements, x, Pick(pool)));
      }
    }
  }

  std::minstd_rand random_;
  GraphBuilder b_;
  std::array<Value, kFlags> flags_;
  Value shape_;
  int next_key_ = 0;
  Statements statements_;
  std::vector<int> outputs_;
};

TEST_CASE("random graphs with If, Loop and segments agree with an interpreter") {
  const RuntimeOptions with_mock{
      .backends = {std::make_shared<MockBackend>(std::set<std::string, std::less<>>{"MatMul", "Sub"})}};
  const LoadOptions ways[] = {{}, {.disabled_passes = {"all"}}, {.backends = {"mock", "cpu"}}};
  for (uint32_t seed = 1; seed <= 300; ++seed) {
    Generator generator(seed);
    const Model model = generator.Build();
    INFO("seed " << seed << "\n" << model.Print());
    for (const LoadOptions& options : ways) {
      const Network network(model, options, with_mock);
      for (const uint32_t bits : {7U, seed, seed / 8, 7U}) {
        const std::array flags = {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
        const Tensors inputs =
            Inputs(RandomTensor({kSide, kSide}, bits), BoolScalar(flags[0]), BoolScalar(flags[1]),
                   BoolScalar(flags[2]), IntTensor({2}, {kSide, kSide}));
        REQUIRE(Distance(network.Run(inputs), generator.Expected(inputs[0], flags)) < 1e-4);
      }
    }
  }
}

}  // namespace
}  // namespace plait::test
