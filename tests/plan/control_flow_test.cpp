/// Segments and nested graphs, on the host and on a device, with and without passes.
#include "runtime/handle/plan_cache.hpp"
#include "support/catch.hpp"
#include "support/mock_backend.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

/// Runs the rest of the test once for each way of loading.
Network EachWay(const Model& model) {
  const int way = GENERATE(0, 1, 2);
  const LoadOptions ways[] = {{}, Plainly(), {.backends = {"mock", "cpu"}}};
  return Network(model, ways[way], {.backends = {std::make_shared<MockBackend>()}});
}

Value ToFloat(GraphBuilder& b, Value x) {
  return b.Op("Cast", {x}, {{"to", static_cast<int64_t>(kF32)}});
}

Value First(GraphBuilder& b, Value x, Value count) {
  return b.Op("Slice", {x, b.Ints({0}), count, b.Ints({0})}, {}, "first");
}

/// Runs `body` on the counter and the carried values `count` times.
Values Repeat(GraphBuilder& b, Value count, Values initial,
              const std::function<Values(Value, Values)>& body) {
  initial.insert(initial.begin(), b.Ints({0}));
  const auto round = [&](const Values& carried) {
    const Value next = b.Op("Add", {carried[0], b.Ints({1})});
    Values results = body(carried[0], {carried.begin() + 1, carried.end()});
    results.insert(results.begin(), {b.Op("Less", {next, count}), next});
    return results;
  };
  const Values last = b.Loop(b.Op("Less", {b.Ints({0}), count}), initial, round, "repeat");
  return {last.begin() + 1, last.end()};
}

TEST_CASE("a shape that is data ends a segment, and live values survive the arena's growth") {
  GraphBuilder b;
  const Value negated = b.Op("Neg", {b.Input("x", kF32, {kAny})});
  const Value wide = b.Op("Expand", {negated, b.Input("shape", kI64, {2})}, {}, "widen");
  b.Output("early", negated);
  b.Output("sum", b.Op("ReduceSum", {b.Op("Abs", {wide}), b.Ints({0})}));
  const Network network = EachWay(b.Build());

  const MemoryRequirement required = network.handle->GetRequiredMemory({{"x", {2}}});
  CHECK(required.data_dependent_node == "node \"widen\" (Expand)");
  CHECK(required.TotalBytes() > 0);
  const auto shapes = network.runtime->GetOutputShapes(network.id, {{"x", {2}}});
  CHECK((shapes[0] == Shape{2} && !shapes[1]));
  for (const int64_t rows : {3, 5000, 0, 3}) {
    const Tensors outputs = network.Run(Inputs(FloatTensor({2}, {1, 2}), IntTensor({2}, {rows, 1})));
    CHECK(FloatsOf(outputs[0]) == Floats{-1, -2});
    CHECK(FloatsOf(outputs[1]) == Floats{static_cast<float>(rows), static_cast<float>(2 * rows)});
  }
  CheckError(ErrorCode::kInvalidArgument, {"\"widen\"", "2 and 3"}, [&] {
    network.Run(Inputs(FloatTensor({2}, {1, 2}), IntTensor({2}, {1, 3})));
  });
}

TEST_CASE("an output is sized by its own data") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny});
  const Value positive = b.Op("Less", {b.Scalar(0), x});
  const Value count = b.Op("ReduceSum", {b.Op("Cast", {positive}, {{"to", static_cast<int64_t>(kI64)}})});
  b.Output("y", b.Op("Gather", {x, b.Op("NonZero", {positive, count})}));
  const Network network = EachWay(b.Build());
  CHECK(FloatsOf(network.Run(Inputs(FloatTensor({4}, {1, -2, 3, 4})))[0]) == Floats{1, 3, 4});
  CHECK(FloatsOf(network.Run(Inputs(FloatTensor({4}, {-1, 2, 0, -4})))[0]) == Floats{2});
  CHECK(SizesOf(network.Run(Inputs(FloatTensor({4}, {0, 0, 0, 0})))[0]) == Ints{1, 0});
}

TEST_CASE("arithmetic on shapes, floats included, is settled in the plan") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny});
  const Value half = b.Op("Ceil", {b.Op("Mul", {ToFloat(b, b.Op("Shape", {x})), b.Scalar(0.5)})});
  const Value front = First(b, x, b.Op("Cast", {half}, {{"to", static_cast<int64_t>(kI64)}}));
  const Value is_single = b.Op("Equal", {b.Op("Shape", {front}), b.Ints({1})});
  b.Output("y", b.If(
                    is_single,
                    [&] {
                      return Values{b.Op("Squeeze", {front, b.Ints({0})})};
                    },
                    [&] { return Values{front}; })[0]);
  const Network network = EachWay(b.Build());
  CHECK(network.handle->GetRequiredMemory({{"x", {5}}}).IsExact());
  CHECK(network.runtime->GetOutputShapes(network.id, {{"x", {2}}})[0] == Shape{});
  CHECK(FloatsOf(network.Run(Inputs(CountingTensor({5})))[0]) == Floats{0, 1, 2});
}

TEST_CASE("an If on data has a known size if its branches agree") {
  GraphBuilder b;
  const Value x = b.Op("Neg", {b.Input("x", kF32, {2, 2})});
  const Value outer = b.Input("outer", DataType::kBool, {});
  const Value inner = b.Input("inner", DataType::kBool, {});
  const Value ten = b.Scalar(10);
  const Value turned = b.Op("Transpose", {x});
  const auto nested = [&] {
    return b.If(
        inner,
        [&] {
          return Values{b.Op("Mul", {b.Op("Concat", {turned}), ten})};
        },
        [&] { return Values{x}; });
  };
  const Value chosen = b.If(outer, nested, [&] { return Values{b.Op("Abs", {x})}; })[0];
  b.Output("y", b.Op("Add", {chosen, b.Op("Concat", {turned})}));
  const Network network = EachWay(b.Build());
  CHECK(network.handle->GetRequiredMemory().IsExact());
  const auto run = [&](bool first, bool second) {
    return FloatsOf(network.Run(Inputs(CountingTensor({2, 2}), BoolScalar(first), BoolScalar(second)))[0]);
  };
  CHECK(run(false, true) == Floats{0, -1, 1, 0});
  CHECK(run(true, false) == Floats{0, -3, -3, -6});
  CHECK(run(true, true) == Floats{0, -22, -11, -33});
}

TEST_CASE("an If on data whose branches differ in shape waits for its condition") {
  GraphBuilder b;
  const Value x = b.Op("Neg", {b.Input("x", kF32, {3})});
  const Value flag = b.Input("flag", DataType::kBool, {});
  const Value count = b.Input("count", kI64, {1});
  const auto total = [&] { return Values{b.Op("Squeeze", {b.Op("ReduceSum", {x})})}; };
  b.Output("y", b.Op("Neg", {b.If(
                                flag, total, [&] { return Values{First(b, x, count)}; }, "choose")[0]}));
  const Network network = EachWay(b.Build());
  CHECK(network.handle->GetRequiredMemory().data_dependent_node == "node \"choose\" (If)");
  const auto run = [&](bool sum) {
    return network.Run(Inputs(CountingTensor({3}), BoolScalar(sum), IntTensor({1}, {2})));
  };
  CHECK(SizesOf(run(true)[0]).empty());
  CHECK(FloatsOf(run(true)[0]) == Floats{3});
  CHECK(FloatsOf(run(false)[0]) == Floats{0, 1});
}

TEST_CASE("a branch that does not fit the shapes is an error only when it is taken") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {GENERATE(Dim(2), kAny)});
  const auto add = [&](int64_t size) {
    return [&b, x, size] {
      return Values{
          b.Op("Add", {x, b.Constant(CountingTensor({size}).View())}, {}, "add" + std::to_string(size))};
    };
  };
  const bool good = GENERATE(true, false);
  b.Output("y", b.If(b.Input("flag", DataType::kBool, {}), add(good ? 2 : 3), add(good ? 3 : 2))[0]);
  const Network network = EachWay(b.Build());
  CHECK(network.handle->GetRequiredMemory({{"x", {2}}}).IsExact());
  CheckError(ErrorCode::kInvalidArgument, {"\"add3\"", "f32[2], f32[3]"},
             [&] { network.Run(Inputs(CountingTensor({2}), BoolScalar(!good))); });
  CHECK(FloatsOf(network.Run(Inputs(CountingTensor({2}), BoolScalar(good)))[0]) == Floats{0, 2});
}

TEST_CASE("a Loop that keeps its shapes has a known size, and may swap what it carries") {
  GraphBuilder b;
  const Value one = b.Op("Abs", {b.Input("x", kF32, {100})});
  const Values last =
      Repeat(b, b.Input("count", kI64, {1}), {one, one, b.Scalar(0)}, [&](Value, const Values& pair) {
        const Value sum = b.Op("Mul", {b.Op("Add", {pair[0], pair[1]}), one});
        return Values{b.Op("Neg", {b.Op("Neg", {sum})}), pair[0], pair[2]};
      });
  b.Output("fibonacci", last[0]);
  b.Output("before", last[1]);
  const Network network = EachWay(b.Build());
  CHECK(network.handle->GetRequiredMemory().IsExact());
  const auto run = [&](int64_t count) {
    return network.Run(Inputs(FloatTensor({100}, Floats(100, -1)), IntTensor({1}, {count})));
  };
  CHECK(FloatsOf(run(0)[0]) == Floats(100, 1));
  CHECK(FloatsOf(run(9)[0]) == Floats(100, 89));
  CHECK(FloatsOf(run(9)[1]) == Floats(100, 55));
}

TEST_CASE("a Loop may grow what it carries, with a Loop inside, and its plans stay bounded") {
  GraphBuilder b;
  const Value step = b.Op("Neg", {b.Input("x", kF32, {1})});
  const Values last = Repeat(b, b.Input("count", kI64, {1}), {b.Constant(CountingTensor({0}).View())},
                             [&](Value i, const Values& list) {
                               const Value rounds = b.Op("Min", {i, b.Ints({2})});
                               const Value item =
                                   Repeat(b, rounds, {ToFloat(b, i)}, [&](Value, const Values& sum) {
                                     return Values{b.Op("Add", {sum[0], step})};
                                   })[0];
                               return Values{b.Op("Concat", {list[0], item})};
                             });
  b.Output("list", last[0]);
  const Network network = EachWay(b.Build());
  CHECK(network.handle->GetRequiredMemory().data_dependent_node == "node \"repeat\" (Loop)");
  const auto run = [&](int64_t count) {
    return FloatsOf(network.Run(Inputs(FloatTensor({1}, {-10}), IntTensor({1}, {count})))[0]);
  };
  CHECK(run(0).empty());
  CHECK(run(4) == Floats{0, 11, 22, 23});
  CHECK(run(PlanCache::kMostSegments + 10).back() == PlanCache::kMostSegments + 29);
  const size_t plan_bytes = network.handle->GetMemoryUsage().plan_bytes;
  run(2 * PlanCache::kMostSegments);
  CHECK(network.handle->GetMemoryUsage().plan_bytes < plan_bytes + plan_bytes / 10);
}

TEST_CASE("a Loop that changes a rank, or an If with a bad condition, fails only the runs that reach it") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {2});
  const Value flag = b.Input("flag", DataType::kBool, {});
  const auto same = [&] { return Values{x}; };
  const auto deeper = [&](const Values& carried) {
    return Values{flag, b.Op("Unsqueeze", {carried[0], b.Ints({0})})};
  };
  const auto undecided = [&] { return b.If(b.Op("Equal", {x, x}), same, same); };
  const bool is_loop = GENERATE(true, false);
  b.Output("y", (is_loop ? b.Loop(flag, {x}, deeper) : b.If(flag, undecided, same))[0]);
  const Network network = EachWay(b.Build());
  CheckError(ErrorCode::kInvalidArgument, {is_loop ? "changes its rank" : "must be one bool"},
             [&] { network.Run(Inputs(CountingTensor({2}), BoolScalar(true))); });
  CHECK(FloatsOf(network.Run(Inputs(CountingTensor({2}), BoolScalar(false)))[0]) == Floats{0, 1});
}

TEST_CASE("a deadline ends an endless Loop") {
  GraphBuilder b;
  const Value forever = b.Input("forever", DataType::kBool, {});
  const bool grows = GENERATE(false, true);
  const auto body = [&](const Values& list) {
    return Values{forever, grows ? b.Op("Concat", {list[0], b.Ints({1})}) : list[0]};
  };
  b.Output("y", b.Loop(forever, {b.Ints({1})}, body)[0]);
  const Network network = EachWay(b.Build());
  CheckError(ErrorCode::kDeadline, {"deadline"}, [&] {
    network.Run(Inputs(BoolScalar(true)), {.deadline = Clock::now() + std::chrono::milliseconds(5)});
  });
  CHECK(IntsOf(network.Run(Inputs(BoolScalar(false)))[0]) == Ints{1});
}

}  // namespace
}  // namespace plait::test
