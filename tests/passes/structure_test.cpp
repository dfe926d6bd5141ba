#include <limits>

#include "passes/check_passes.hpp"

namespace plait::test {
namespace {

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

Value Transpose(GraphBuilder& b, Value x, const Ints& perm) {
  return b.Op("Transpose", {x}, {{"perm", perm}});
}

/// A convolution over [batch, 4, length], bracketed as the importer does.
Value ChannelsFirstConv(GraphBuilder& b, Value x) {
  const Value weights = RandomWeights(b, {4, 1, b.TypeOf(x).dims.value()[1].Size()});
  return Transpose(b, b.Op("Conv", {Transpose(b, x, {0, 2, 1}), weights}), {0, 2, 1});
}

TEST_CASE("constants are folded and dead nodes dropped") {
  CheckPasses({2, 3}, "Add", [](GraphBuilder& b, Value x) {
    b.Op("Exp", {x});
    const Value width = b.Op("Gather", {b.Op("Shape", {x}), b.Ints({1})});
    return b.Op("Add", {x, b.Op("Expand", {b.Op("Sqrt", {b.Scalar(4)}), width})});
  });
  CheckPasses({2, 3}, "Mul Add", [](GraphBuilder& b, Value x) {
    const Value scaled = b.Op("Mul", {b.Op("Identity", {x}), b.Op("Div", {b.Scalar(1), b.Scalar(1)})});
    return b.Op("Add", {scaled, b.Scalar(0)});
  });
}

TEST_CASE("a large Expand of a constant stays a view") {
  GraphBuilder b;
  b.Output("y", b.Op("Expand", {b.Scalar(1), b.Ints({1000, 1000})}));
  CHECK(Network(b.Build()).Info().weight_bytes < 100);
}

TEST_CASE("a fold that fails is left for the run to report") {
  GraphBuilder b;
  b.Output("y", b.Op("Div", {b.Ints({1}), b.Ints({0})}, {}, "ratio"));
  const Network network(b.Build());
  CheckError(ErrorCode::kInvalidArgument, {"\"ratio\"", "zero"}, [&] { network.Run({}); });
}

TEST_CASE("an If on known sizes is inlined, and others are trimmed") {
  const auto choose = [](int64_t axis) {
    return [=](GraphBuilder& b, Value x) {
      const Value is_three =
          b.Op("Equal", {b.Op("Gather", {b.Op("Shape", {x}), b.Ints({axis})}), b.Ints({3})});
      const Value unused = b.Op("Exp", {x});
      const Value folded_outside = b.Op("Neg", {RandomWeights(b, {3, 3})});
      const auto multiply = [&] {
        return Values{b.Op("Relu", {b.Op("MatMul", {x, b.Op("Abs", {folded_outside})})}), unused};
      };
      return b.If(is_three, multiply, [&] { return Values{b.Op("Abs", {x}), x}; })[0];
    };
  };
  CheckPasses({2, 3}, "MatMul+Relu", choose(1));
  CheckPasses({2, 3}, "Shape Gather Equal If MatMul+Relu Abs", choose(0));
  CheckPasses({3, 3}, "Shape Gather Equal If MatMul+Relu Abs", choose(0));
}

TEST_CASE("folding frees no constant that is still to be used, in an inlined branch or after it") {
  CheckPasses({2, 3}, "Add Sub Mul Max", [](GraphBuilder& b, Value x) {
    const Value outer = b.Op("Neg", {RandomWeights(b, {2, 3})});
    const auto branch = [&] {
      const Value own = RandomWeights(b, {2, 3}, 2);
      return Values{b.Op("Add", {b.Op("Abs", {outer}), b.Op("Sin", {outer})}), b.Op("Cos", {own}), own};
    };
    const Values results = b.If(b.Op("Equal", {b.Ints({1}), b.Ints({1})}), branch, branch);
    const Value twice = b.Op("Add", {b.Op("Exp", {results[1]}), b.Op("Tanh", {results[1]})});
    return b.Op("Max",
                {b.Op("Mul", {b.Op("Sub", {b.Op("Add", {x, results[0]}), twice}), results[2]}), outer});
  });
}

TEST_CASE("nodes that change nothing go") {
  const auto slice = [](int64_t start, int64_t end, int64_t step) {
    return [=](GraphBuilder& b, Value x) {
      return b.Op("Slice", {x, b.Ints({start}), b.Ints({end}), b.Ints({1}), b.Ints({step})});
    };
  };
  const auto cast = [](DataType to) {
    return [=](GraphBuilder& b, Value x) { return b.Op("Cast", {x}, {{"to", static_cast<int64_t>(to)}}); };
  };
  CheckPasses({2, 3}, "", slice(0, kEnd, 1));
  CheckPasses({2, 3}, "Slice", slice(-1, -kEnd, -1));
  CheckPasses({2, 3}, "", cast(kF32));
  CheckPasses({2, 3}, "Cast", cast(DataType::kFloat64));
  CheckPasses({2, 3}, "", [](GraphBuilder& b, Value x) { return b.Op("Reshape", {x, b.Op("Shape", {x})}); });
  CheckPasses({3, 3}, "Reshape", [](GraphBuilder& b, Value x) {
    return b.Op("Reshape", {x, b.Ints({3, -1})});
  });
}

TEST_CASE("a Concat of one tensor goes, and a Gather of one known place is a view") {
  CheckPasses({2, 3}, "", [](GraphBuilder& b, Value x) { return b.Op("Concat", {x}); });
  const auto gather = [](int64_t axis, double index) {
    return [=](GraphBuilder& b, Value x) {
      return b.Op("Gather", {x, b.Scalar(index, kI64)}, {{"axis", axis}});
    };
  };
  CheckPasses({2, 3, 4}, "Slice Squeeze", gather(1, 2));
  CheckPasses({2, 3, 4}, "Slice Squeeze", gather(-1, -1));
  CheckPasses({2, 3, 4}, "Gather", gather(0, 1));
}

TEST_CASE("a Reshape target that repeats input sizes becomes a constant") {
  const auto regroup = [](bool batch_first) {
    return [=](GraphBuilder& b, Value x) {
      const Value batch = b.Op("Gather", {b.Op("Shape", {x}), b.Ints({0})});
      const Value rest = b.Ints({2, 3});
      return b.Op("Reshape", {x, b.Op("Concat", batch_first ? Values{batch, rest} : Values{rest, batch})});
    };
  };
  CheckPasses({5, 6}, "Reshape", regroup(true));
  CheckPasses({5, 6}, "Shape Gather Concat Reshape", regroup(false));
}

TEST_CASE("transposes cancel through the nodes between convolutions") {
  using Between = std::function<Value(GraphBuilder&, Value)>;
  const auto check = [](const std::string& op, const Between& between) {
    CheckPasses({2, 4, 5}, "Transpose Conv " + op + " Conv Transpose", [&](GraphBuilder& b, Value x) {
      return ChannelsFirstConv(b, between(b, ChannelsFirstConv(b, x)));
    });
  };
  check("Max", [](GraphBuilder& b, Value x) { return b.Op("Max", {RandomWeights(b, {5}), x}); });
  check("Concat", [](GraphBuilder& b, Value x) { return b.Op("Concat", {x, x}, {{"axis", 1}}); });
  check("Softmax", [](GraphBuilder& b, Value x) { return b.Op("Softmax", {x}); });
  check("ReduceMax", [](GraphBuilder& b, Value x) { return b.Op("ReduceMax", {x, b.Ints({-1})}); });
  check("Slice", [](GraphBuilder& b, Value x) {
    return b.Op("Slice", {x, b.Ints({1}), b.Ints({3}), b.Ints({1})});
  });
  check("Pad", [](GraphBuilder& b, Value x) { return b.Op("Pad", {x, b.Ints({0, 1, 2, 0, 0, 3})}); });
  check("Resize", [](GraphBuilder& b, Value x) { return b.Op("Resize", {x, {}, b.Ints({2, 4, 9})}); });
}

TEST_CASE("transposes that do not cancel stay") {
  CheckPasses({2, 3, 4}, "Transpose", [](GraphBuilder& b, Value x) {
    return Transpose(b, Transpose(b, x, {1, 2, 0}), {1, 2, 0});
  });
  CheckPasses({2, 3, 4}, "Neg", [](GraphBuilder& b, Value x) {
    return Transpose(b, b.Op("Neg", {Transpose(b, x, {})}), {2, 1, 0});
  });
  CheckPasses({3, 3}, "Transpose Add", [](GraphBuilder& b, Value x) {
    return b.Op("Add", {Transpose(b, x, {1, 0}), x});
  });
  CheckPasses({2, 4, 5}, "Transpose Conv Transpose LayerNorm",
              [](GraphBuilder& b, Value x) { return b.Op("LayerNorm", {ChannelsFirstConv(b, x)}); });
}

TEST_CASE("whole networks come down to their heavy operators") {
  const Network convnet(SmallConvNet());
  CHECK(convnet.Ops() ==
        "Transpose PooledConv+Bias+Relu Conv+Bias+Relu Conv+Bias+Add+Relu ReduceMean Transpose Flatten "
        "MatMul Softmax");
  const Tensors picture = Inputs(RandomTensor({2, 3, 10, 12}));
  CHECK(Distance(convnet.Run(picture), Network(SmallConvNet(), Plainly()).Run(picture)) < 1e-5);

  const Network transformer(SmallTransformer());
  CHECK(transformer.Ops().find("Shape") == std::string::npos);
  CHECK(transformer.Ops().ends_with("MatMul+Bias+Add LayerNorm MatMul+Bias+Gelu MatMul+Bias+Add LayerNorm"));
  const Tensors text = Inputs(RandomTensor({2, 7, 32}));
  CHECK(Distance(transformer.Run(text), Network(SmallTransformer(), Plainly()).Run(text)) < 1e-5);
}

TEST_CASE("the schedule finishes one wide branch before it begins the next") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {1024});
  Values branches;
  for (const char* op : {"Exp", "Neg", "Abs", "Tanh", "Erf", "Floor"}) {
    branches.push_back(b.Op(op, {x}));
  }
  for (Value& branch : branches) {
    branch = b.Op("ReduceSum", {branch});
  }
  b.Output("y", b.Op("Concat", branches));
  const Model model = b.Build();
  CHECK(Network(model, {.disabled_passes = {"schedule"}}).handle->GetRequiredMemory().TotalBytes() >
        6 * 4096);
  CHECK(Network(model).handle->GetRequiredMemory().TotalBytes() < 2 * 4096);
}

TEST_CASE("a pass can be turned off, and the graph printed after one") {
  std::string printed;
  const Network network(SmallConvNet(), {.disabled_passes = {"epilogues"}, .print_after = {"transposes"}},
                        {.diagnostics = [&](std::string_view text) { printed += text; }});
  CHECK(network.Ops().starts_with("Transpose Conv Mul Add Relu"));
  CHECK(printed.starts_with("after transposes:\ninput \"x\""));
  CheckError(ErrorCode::kInvalidArgument, {"\"fuse\"", "epilogues"},
             [] { Network(SmallConvNet(), {.disabled_passes = {"fuse"}}); });
}

}  // namespace
}  // namespace plait::test
