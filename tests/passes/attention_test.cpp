#include <cmath>

#include "passes/fuse_for_backend.hpp"

namespace plait::test {
namespace {

constexpr int64_t kHeads = 4;

/// Builds attention from inputs whose batch, rows and keys are dynamic.
struct Layer {
  explicit Layer(int64_t shared_heads)
      : k(b.Input("k", kF32, {kAny, shared_heads, 8, kAny})),
        v(b.Input("v", kF32, {kAny, shared_heads, kAny, 6})) {}

  Value Op(std::string_view op, const Values& inputs) { return b.Op(op, inputs); }
  Value With(std::string_view op, Value x, double scalar) { return b.Op(op, {x, b.Scalar(scalar)}); }
  Value Cast(Value x, DataType type) { return b.Op("Cast", {x}, {{"to", static_cast<int64_t>(type)}}); }
  Value Transpose(Value x, const Ints& perm = {0, 2, 1, 3}) {
    return b.Op("Transpose", {x}, {{"perm", perm}});
  }
  Value Scores() { return Op("MatMul", {q, k}); }
  Value Weights() { return Op("Softmax", {Op("Add", {Scores(), mask})}); }
  Value Mix(Value weights) { return Op("MatMul", {weights, v}); }
  Value Attend(Value scores) { return Mix(Op("Softmax", {scores})); }
  Value Guard(Value p, double fill = 0) {
    return Op("Where", {Op("Not", {Op("Equal", {p, p})}), b.Scalar(fill), p});
  }
  Value Shown(Value x) {
    b.Output("shown", x);
    return x;
  }
  Value Sizes(Value x, const Ints& axes) { return Op("Gather", {Op("Shape", {x}), b.Ints(axes)}); }
  Value Reshape(Value x, const Values& sizes) {
    return b.Op("Reshape", {x, Op("Concat", sizes)}, {{"allow_zero", 1}});
  }

  /// As the ONNX importer multiplies where two heads of `left` share one of `right`.
  Value Grouped(Value left, Value right) {
    const Value rows = Op("Mul", {Sizes(left, {2}), b.Ints({2})});
    const Value grouped = Reshape(left, {Sizes(left, {0}), b.Ints({kHeads / 2}), rows, Sizes(left, {3})});
    return Reshape(Op("MatMul", {grouped, right}), {Sizes(left, {0, 1, 2}), Sizes(right, {3})});
  }

  GraphBuilder b;
  Value q = b.Input("q", kF32, {kAny, kHeads, kAny, 8});
  Value k;
  Value v;
  Value mask = b.Input("mask", kF32, {kAny, kAny, kAny, kAny});
};

struct Setting {
  int64_t shared_heads = kHeads;
  int64_t mask_heads = 1;
  double tolerance = 1e-5;
  TakesNode takes = [](const NodeInfo& node) { return node.op == "Attention"; };
};

/// The operators that are left, and the attributes of the Attention among them.
struct Outcome {
  std::string ops;
  Attributes attributes;
};

/// Also checks that the values stay as they are without passes. The first row of the mask is all closed.
Outcome Fuse(const std::function<Value(Layer&)>& build, const Setting& setting = {}) {
  Layer layer(setting.shared_heads);
  layer.b.Output("y", build(layer));
  const Model model = layer.b.Build();
  const Model fused = FusedFor(setting.takes, model);
  INFO(fused.Print());
  for (const int64_t keys : {5, 0}) {
    Tensors inputs =
        Inputs(RandomTensor({2, kHeads, 5, 8}, 1), RandomTensor({2, setting.shared_heads, 8, keys}, 2),
               RandomTensor({2, setting.shared_heads, keys, 6}, 3),
               RandomTensor({2, setting.mask_heads, 5, keys}, 4));
    std::fill_n(inputs[3].As<float>().begin(), keys > 0 ? keys + 2 : 0, -INFINITY);
    CHECK(Distance(RunPlainly(fused, inputs), RunPlainly(model, inputs)) < setting.tolerance);
  }
  const Graph& graph = ModelData::Of(fused).graph;
  const auto node = std::ranges::find(graph.nodes, &GetOp("Attention"), &GraphNode::op);
  return {OpsOf(graph), node != graph.nodes.end() ? node->attributes : Attributes()};
}

void CheckFuses(const std::string& ops, const Attributes& attributes,
                const std::function<Value(Layer&)>& build) {
  const Outcome outcome = Fuse(build);
  CHECK(outcome.ops == ops);
  CHECK(outcome.attributes == CompleteAttributes(GetOp("Attention"), attributes));
}

bool StaysApart(const std::function<Value(Layer&)>& build, const Setting& setting = {}) {
  return Fuse(build, setting).ops.find("Attention") == std::string::npos;
}

TEST_CASE("attention takes its constant factors") {
  CheckFuses("Attention", {}, [](Layer& l) { return l.Attend(l.Scores()); });
  CheckFuses("Attention", {{"scale", -0.75}}, [](Layer& l) {
    return l.Attend(l.Op("Add", {l.mask, l.Op("Mul", {l.b.Scalar(-3), l.With("Div", l.Scores(), 4)})}));
  });
  CheckFuses("Reshape Reshape Attention", {{"scale", 0.125}}, [](Layer& l) {
    const Value split = l.Op("Reshape", {l.With("Mul", l.q, 0.5), l.b.Ints({0, 0, 0, 2, 4})});
    return l.Attend(
        l.Op("MatMul", {l.Op("Reshape", {split, l.b.Ints({0, 0, 0, 8})}), l.With("Div", l.k, 4)}));
  });
  SECTION("but not one that is shared, varies or is extreme") {
    for (const int kind : {0, 1, 2, 3}) {
      CheckFuses(kind == 1 ? "ReduceMax Mul Attention" : "Mul Attention", {}, [&](Layer& l) {
        const Value factor = kind == 1   ? l.Op("ReduceMax", {l.q})
                             : kind == 2 ? RandomWeights(l.b, {8})
                                         : l.b.Scalar(kind == 3 ? 1e-30 : 2);
        const Value q = l.Op("Mul", {l.q, factor});
        return l.Attend(l.Op("MatMul", {kind == 0 ? l.Shown(q) : q, l.k}));
      });
    }
  }
}

TEST_CASE("attention takes a mask and a guard against NaN") {
  CheckFuses("Attention", {}, [](Layer& l) { return l.Mix(l.Weights()); });
  CheckFuses("Attention", {}, [](Layer& l) { return l.Attend(l.Op("MatMul", {l.q, l.k, Value(), l.mask})); });
  CheckFuses("Attention", {{"zero_nan", 1}}, [](Layer& l) { return l.Mix(l.Guard(l.Weights())); });
  CheckFuses("Attention", {{"zero_nan", 1}}, [](Layer& l) {
    const Value p = l.Weights();
    return l.Mix(l.Op("Where", {l.Op("Equal", {p, p}), p, l.b.Scalar(0)}));
  });
  SECTION("a mask that stretches the rows") {
    CheckFuses("ReduceMax Attention", {}, [](Layer& l) {
      l.q = l.Op("ReduceMax", {l.q, l.b.Ints({2})});
      return l.Mix(l.Weights());
    });
  }
}

TEST_CASE("attention takes the transpose after it") {
  CheckFuses("Attention", {{"swap", 1}}, [](Layer& l) { return l.Transpose(l.Mix(l.Weights())); });
  CheckFuses("Attention Mul", {{"swap", 1}},
             [](Layer& l) { return l.With("Mul", l.Transpose(l.Mix(l.Weights())), 2); });
  CheckFuses("ReduceMax Attention Transpose Mul", {{"swap", 1}}, [](Layer& l) {
    const Value factor = l.Op("ReduceMax", {l.q, l.b.Ints({3})});
    return l.Transpose(l.Op("Mul", {l.Mix(l.Weights()), factor}));
  });
  CheckFuses("Attention Transpose Reshape Transpose", {{"swap", 1}}, [](Layer& l) {
    return l.Transpose(l.Op("Reshape", {l.Mix(l.Weights()), l.b.Ints({2, 2, 10, 6})}));
  });
  SECTION("but no other, and none of a shared result") {
    CheckFuses("Attention Transpose", {}, [](Layer& l) {
      return l.Transpose(l.Mix(l.Weights()), {0, 1, 3, 2});
    });
    CheckFuses("Attention Transpose", {}, [](Layer& l) { return l.Transpose(l.Shown(l.Mix(l.Weights()))); });
  }
}

TEST_CASE("an epilogue follows attention as nodes of its own") {
  CheckFuses("Attention Add Add Clip", {}, [](Layer& l) {
    return l.b.Op("MatMul", {l.Weights(), l.v, RandomWeights(l.b, {6}), RandomWeights(l.b, {kHeads, 1, 1})},
                  {{"activation", "Clip"}, {"alpha", -0.5}, {"beta", 0.25}});
  });
}

TEST_CASE("attention in f16 takes a softmax in f32") {
  const auto build = [](Layer& l) {
    constexpr DataType kHalf = DataType::kFloat16;
    const Value scores = l.Op("MatMul", {l.Cast(l.q, kHalf), l.Cast(l.k, kHalf)});
    return l.Op("MatMul", {l.Cast(l.Op("Softmax", {l.Cast(scores, kF32)}), kHalf), l.Cast(l.v, kHalf)});
  };
  // Apart, the scores and the probabilities are rounded to f16.
  CHECK(Fuse(build, {.tolerance = 2e-3}).ops == "Cast Cast Cast Attention");
}

TEST_CASE("attention takes heads that share keys and values") {
  const auto build = [](Layer& l) {
    return l.Grouped(l.Op("Softmax", {l.Op("Add", {l.Grouped(l.q, l.k), l.mask})}), l.v);
  };
  for (const int64_t mask_heads : {int64_t{1}, kHeads}) {
    const std::string ops = Fuse(build, {.shared_heads = kHeads / 2, .mask_heads = mask_heads}).ops;
    INFO(ops);
    CHECK(ops.ends_with("Attention Reshape Squeeze"));
    CHECK(ops.find("Softmax") == std::string::npos);
  }
  CHECK(StaysApart([](Layer& l) { return l.Grouped(l.Shown(l.Op("Softmax", {l.Grouped(l.q, l.k)})), l.v); },
                   {.shared_heads = kHeads / 2}));
}

TEST_CASE("attention is found in nested graphs and in a whole layer") {
  const auto build = [](Layer& l) {
    const Value always = l.Op("Less", {l.b.Scalar(-9), l.Op("ReduceMax", {l.q})});
    return l.b.If(
        always, [&] { return Values{l.Mix(l.Weights())}; }, [&] { return Values{l.Op("Neg", {l.q})}; })[0];
  };
  CHECK(Fuse(build).ops == "ReduceMax Less If{Attention}{Neg}");

  const Model fused = FusedFor(TakesAll, SmallTransformer());
  CHECK(OpsOf(ModelData::Of(fused).graph).find("Attention Reshape MatMul") != std::string::npos);
  const Tensors inputs = Inputs(RandomTensor({2, 7, 32}));
  CHECK(Distance(RunPlainly(fused, inputs), RunPlainly(SmallTransformer(), inputs)) < 1e-5);
}

TEST_CASE("near misses of attention stay apart") {
  SECTION("scores or probabilities with another user") {
    CHECK(StaysApart([](Layer& l) { return l.Attend(l.Shown(l.Scores())); }));
    CHECK(StaysApart([](Layer& l) { return l.Attend(l.Shown(l.Op("Add", {l.Scores(), l.mask}))); }));
    CHECK(StaysApart([](Layer& l) { return l.Mix(l.Shown(l.Weights())); }));
    CHECK(StaysApart([](Layer& l) { return l.Mix(l.Guard(l.Shown(l.Weights()))); }));
    CHECK(StaysApart([](Layer& l) { return l.Mix(l.Shown(l.Guard(l.Weights()))); }));
  }
  SECTION("another function") {
    CHECK(StaysApart([](Layer& l) { return l.Mix(l.b.Op("Softmax", {l.Scores()}, {{"axis", 2}})); }));
    CHECK(StaysApart([](Layer& l) { return l.Mix(l.Guard(l.Weights(), 1)); }));
    CHECK(StaysApart([](Layer& l) { return l.Attend(l.Op("Tanh", {l.Scores()})); }));
    CHECK(StaysApart([](Layer& l) { return l.Attend(l.Op("Div", {l.b.Scalar(2), l.Scores()})); }));
    CHECK(StaysApart([](Layer& l) { return l.Attend(l.Cast(l.Cast(l.Scores(), kI64), kF32)); }));
  }
  SECTION("a mask that is scaled, or two masks") {
    const auto masked = [](Layer& l) { return l.Op("MatMul", {l.q, l.k, Value(), l.mask}); };
    CHECK(StaysApart([&](Layer& l) { return l.Attend(l.With("Mul", masked(l), 2)); }));
    CHECK(StaysApart([&](Layer& l) { return l.Attend(l.Op("Add", {masked(l), l.mask})); }));
  }
  SECTION("a vector of queries") {
    CHECK(StaysApart(
        [](Layer& l) {
          const Value weights = l.Op("Softmax", {l.Op("MatMul", {RandomWeights(l.b, {8}), l.k})});
          return l.Op("MatMul", {weights, l.Op("Gather", {l.v, l.b.Scalar(0, kI64)})});
        },
        {.shared_heads = 1}));
  }
  SECTION("a backend that declines the node") {
    const auto unmasked = [](const NodeInfo& node) {
      return node.op == "Attention" && node.inputs.size() == 3;
    };
    const auto build = [](Layer& l) {
      l.q = l.With("Mul", l.q, 2);
      return l.Transpose(l.Mix(l.Weights()));
    };
    CHECK(Fuse(build, {.takes = unmasked}).ops == "Mul MatMul Add Softmax MatMul Transpose");
  }
}

}  // namespace
}  // namespace plait::test
