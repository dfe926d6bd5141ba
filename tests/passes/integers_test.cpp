/// The pass that turns float operators between Dequantize and Quantize into operators on the integers.
#include <cmath>

#include "backends/cpu/backend.hpp"
#include "core/element.hpp"
#include "passes/fuse_for_backend.hpp"

namespace plait::test {
namespace {

using enum DataType;

/// Builds graphs whose activations all have one type, and whose reals lie within about 4 of 0.
class Quantized {
 public:
  explicit Quantized(DataType type) : type_(type) {}

  GraphBuilder* operator->() { return &b_; }

  Value Input(const Shape& shape, double range = 4) {
    Dims dims(shape.begin(), shape.end());
    dims[0] = kAny;
    const std::string name = "x" + std::to_string(inputs_.size());
    Fill(inputs_.emplace_back(name, type_, shape));
    return b_.Op("Dequantize", WithGrid(b_.Input(name, type_, dims), range));
  }
  Value Floats(const Shape& shape) {
    inputs_.push_back(RandomTensor(shape));
    return b_.Input("floats", ValueType::Of(kF32, shape));
  }
  /// `parameters` is the shape of the scale and of the zero point.
  Value Weights(const Shape& shape, const Shape& parameters = {}, DataType type = kInt8) {
    const float step = BitsOf(type) == 4 ? 0.03F : 0.002F;
    return b_.Op("Dequantize",
                 {Integers(type, shape), RandomWeights(b_, parameters, 3, step), Integers(type, parameters)});
  }
  Value Constant(const Shape& shape) { return b_.Op("Dequantize", WithGrid(Integers(type_, shape), 2)); }
  Value Bias(int64_t channels) { return RandomWeights(b_, {channels}); }
  Value Clip(Value x) { return b_.Op("Clip", {x}, {{"alpha", -0.3}, {"beta", 1.1}}); }
  Value Quantize(Value x, double range = 5) { return b_.Op("Quantize", WithGrid(x, range)); }

  /// The passes leave these operators. Each instruction set gives the same result, which is within one step
  /// of that without passes.
  void Check(Value y, const std::string& expected) {
    b_.Output("y", y);
    const Model model = b_.Build();
    INFO(model.Print());
    const Tensors plain = RunPlainly(model, inputs_);
    const Network best(model);
    CHECK(best.Ops() == expected);
    const Network converted(model.Optimize());
    CHECK(converted.Ops() == expected);
    const Tensors results = best.Run(inputs_);
    if (results[0].Type() == kF32) {
      CHECK(Distance(results, plain) < 1e-5);
      return;
    }
    CHECK(StepsBetween(results[0], plain[0]) <= 1);
    CHECK(StepsBetween(converted.Run(inputs_)[0], plain[0]) <= 1);
    for (const std::string_view isa : cpu::AvailableIsas()) {
      const Tensors other = Network(model, {}, {.isa = std::string(isa)}).Run(inputs_);
      const bool is_integer_throughout = expected.find("Dequantize") == std::string::npos;
      CHECK(StepsBetween(other[0], results[0]) <= (is_integer_throughout ? 0 : 1));
    }
  }

 private:
  static int64_t StepsBetween(const Tensor& a, const Tensor& b) {
    REQUIRE(SizesOf(a) == SizesOf(b));
    int64_t most = 0;
    for (int64_t i = 0; i < a.GetShape().Elements(); ++i) {
      most = std::max(most, std::abs(LoadInt(a.Type(), a.Data(), i) - LoadInt(b.Type(), b.Data(), i)));
    }
    return most;
  }

  Values WithGrid(Value x, double range) {
    return {x, b_.Scalar(std::ldexp(range, 1 - static_cast<int>(BitsOf(type_)))),
            b_.Scalar(type_ == kUInt8 ? 121 : -7, type_)};
  }

  void Fill(Tensor& tensor) {
    for (std::byte& byte : std::span(static_cast<std::byte*>(tensor.Data()), tensor.Bytes())) {
      state_ = state_ * 1664525 + 1013904223;
      byte = static_cast<std::byte>(state_ >> 24);
    }
  }

  Value Integers(DataType type, const Shape& shape) {
    Tensor tensor("", type, shape);
    Fill(tensor);
    return b_.Constant(tensor.View());
  }

  DataType type_;
  GraphBuilder b_;
  Tensors inputs_;
  uint32_t state_ = 1;
};

/// Quantises what `build` gives, with each type of activations.
void CheckLowered(const std::string& of_bytes, const std::string& of_i16,
                  const std::function<Value(Quantized&)>& build) {
  for (const DataType type : {kInt8, kUInt8, kInt16}) {
    Quantized q(type);
    q.Check(q.Quantize(build(q)), type == kInt16 ? of_i16 : of_bytes);
  }
}

void CheckLowered(const std::string& expected, const std::function<Value(Quantized&)>& build) {
  CheckLowered(expected, expected, build);
}

TEST_CASE("a product between Dequantize and Quantize works on the integers") {
  for (const DataType type : {kInt8, kUInt8, kInt4}) {
    for (const Shape& parameters : {Shape{}, Shape{20}}) {
      CheckLowered("QuantizedMatMul", [&](Quantized& q) {
        return q->Op("MatMul", {q.Input({2, 3, 9}), q.Weights({9, 20}, parameters, type)});
      });
    }
    CheckLowered("QuantizedConv+Bias+Clip", [&](Quantized& q) {
      return q.Clip(q->Op("Conv",
                          {q.Input({2, 5, 6, 3}), q.Weights({7, 3, 3, 3}, {7, 1, 1, 1}, type), q.Bias(7)},
                          {{"auto_pad", "same_upper"}}));
    });
  }
  CheckLowered("QuantizedMatMul+Bias+Clip Reshape", [](Quantized& q) {
    const Value product = q->Op("MatMul", {q.Input({6, 9}), q->Op("Transpose", {q.Weights({4, 9}, {4, 1})})});
    return q->Op("Relu", {q->Op("Reshape", {q->Op("Add", {q.Bias(4), product}), q->Ints({-1, 2, 4})})});
  });
  CheckLowered("Unsqueeze Expand Reshape QuantizedConv", [](Quantized& q) {
    return q->Op("Conv", {q.Input({2, 5, 6, 3}), q.Weights({12, 2, 2, 1}, {12, 1, 1, 1})}, {{"groups", 3}});
  });
  Quantized both(kInt8);
  both.Check(both.Quantize(both->Op("MatMul", {both.Input({2, 3, 5}, 1), both.Input({2, 5, 4}, 1)})),
             "QuantizedMatMul");
}

TEST_CASE("a product whose reals are needed gives them") {
  Quantized q(kUInt8);
  const Value product = q->Op("MatMul", {q.Input({3, 9}), q.Weights({9, 4})});
  q.Check(q->Op("Gelu", {q->Op("Add", {product, q.Bias(4)})}), "QuantizedMatMul+Bias+Gelu");
  CheckLowered("QuantizedMatMul Mul Quantize", [](Quantized& shared) {
    const Value y = shared->Op("MatMul", {shared.Input({3, 9}), shared.Weights({9, 4})});
    return shared->Op("Mul", {y, y});
  });
}

TEST_CASE("a scale that varies within one sum leaves the product to floats") {
  CheckLowered("Dequantize MatMul Quantize", [](Quantized& q) {
    return q->Op("MatMul", {q.Input({3, 9}), q.Weights({9, 4}, {9, 1})});
  });
  CheckLowered("Dequantize Conv Quantize", [](Quantized& q) {
    return q->Op("Conv", {q.Input({1, 5, 3}), q.Weights({3, 2, 3}, {3})});
  });
}

TEST_CASE("so does a sum that could overflow") {
  Quantized q(kInt8);
  q.Check(q.Quantize(q->Op("MatMul", {q.Input({1, 34000}, 0.01), q.Weights({34000, 1})})),
          "Dequantize WeightOnlyMatMul Quantize");
  CheckLowered("Transpose Dequantize Dequantize MatMul Quantize", [](Quantized& open) {
    return open->Op("MatMul", {open->Op("Transpose", {open.Input({5, 3}, 1)}), open.Input({5, 4}, 1)});
  });
}

TEST_CASE("a handle that is reserved for rows in two loops takes them in one") {
  Quantized q(kInt8);
  const Value x = q->Input("x", kInt8, {kAny, kAny, 64});
  const Value reals = q->Op("Dequantize", {x, q->Scalar(0.1), q->Scalar(0, kInt8)});
  q->Output("y",
            q.Quantize(q->Op("MatMul", {q->Op("Slice", {reals, q->Ints({1}), q->Ints({9}), q->Ints({1})}),
                                        q.Weights({64, 4})})));
  const Network network(q->Build());
  const auto bytes = [&](const Shape& shape) {
    return network.handle->GetRequiredMemory({{"x", shape}}).TotalBytes();
  };
  CHECK(bytes({200, 2, 64}) <= bytes({200, 3, 64}));
  CHECK(bytes({1, 9, 64}) <= bytes({2, 9, 64}));
}

TEST_CASE("rows that are quantised as they come have a scale each") {
  Quantized q(kUInt8);
  const Values x = q->Node("DynamicQuantize", {q.Floats({2, 3, 9})}, {{"axis", -1}});
  q.Check(q->Op("MatMul", {q->Op("Dequantize", x), q.Weights({9, 4}, {4})}),
          "DynamicQuantize QuantizedMatMul");
}

TEST_CASE("a quantised ConvTranspose is a convolution with a set of channels for each phase") {
  for (const Ints& pads : {Ints{0, 0, 0, 0}, Ints{1, 0, 2, 1}, Ints{-1, -4, 0, -2}}) {
    for (const Ints& strides : {Ints{2, 2}, Ints{1, 3}, Ints{3, 4}}) {
      CheckLowered(
          "Shape Mul Add QuantizedConv+Bias+Clip Reshape Transpose Reshape Slice", [&](Quantized& q) {
            return q->Op("Relu",
                         {q->Op("ConvTranspose",
                                {q.Input({2, 4, 3, 5}), q.Weights({3, 3, 2, 5}, {3, 1, 1, 1}), q.Bias(3)},
                                {{"strides", strides}, {"pads", pads}})});
          });
    }
  }
}

TEST_CASE("sums and products of two quantised tensors stay integers") {
  for (const std::string op : {"Add", "Sub", "Mul"}) {
    const std::string expected = op == "Mul" ? "QuantizedMul" : "QuantizedAdd";
    CheckLowered(expected, [&](Quantized& q) {
      return q.Clip(q->Op(op, {q.Input({4, 9}), q.Input({4, 1}, 3)}));
    });
    CheckLowered(expected, [&](Quantized& q) { return q->Op(op, {q.Constant({3}), q.Input({50, 3})}); });
  }
  CheckLowered("Dequantize Add Quantize", [](Quantized& q) {
    return q->Op("Add", {q.Input({4, 9}), q.Floats({9})});
  });
}

TEST_CASE("a batch normalisation of a quantised image is a depthwise product") {
  const auto normalise = [](const Shape& parameters) {
    return [=](Quantized& q) {
      return q.Clip(q->Op(
          "Add", {q->Op("Mul", {q.Input({2, 5, 5, 5}), q.Weights(parameters)}), q.Constant(parameters)}));
    };
  };
  CheckLowered("QuantizedConv+Bias+Clip", normalise({5}));
  CheckLowered("Dequantize Mul Add Clip Quantize", normalise({5, 1}));
}

TEST_CASE("any function of one quantised tensor is a table") {
  CheckLowered("Lookup", [](Quantized& q) { return q->Op("Log", {q.Input({4, 70})}); });
  CheckLowered("Lookup", [](Quantized& q) {
    const Value x = q.Input({4, 70});
    return q->Op("Where",
                 {q->Op("Less", {x, q->Scalar(0)}), q->Op("Sub", {q->Op("Exp", {x}), q->Scalar(1)}), x});
  });
  CheckLowered("Dequantize Dequantize Max Quantize", [](Quantized& q) {
    return q->Op("Max", {q.Input({4, 9}), q.Input({4, 9})});
  });
}

TEST_CASE("i16 needs no table for a straight line, nor for arithmetic on a small tensor") {
  CheckLowered("Lookup", "QuantizedAdd", [](Quantized& q) { return q.Input({4, 70}); });
  CheckLowered("Lookup", "QuantizedAdd", [](Quantized& q) { return q.Clip(q.Input({4, 70}, 5)); });
  for (const std::string op : {"Add", "Sub", "Mul", "Div"}) {
    CheckLowered("Lookup", "QuantizedAdd", [&](Quantized& q) {
      return q->Op(op, {q.Input({4, 70}), q->Scalar(1.7)});
    });
    CheckLowered("Lookup", op == "Div" ? "Lookup" : "QuantizedAdd", [&](Quantized& q) {
      return q->Op(op, {q->Scalar(1.7), q.Input({4, 70})});
    });
  }
  const auto small = [](Quantized& q) { return q->Op("Reshape", {q.Input({4, 70}), q->Ints({280})}); };
  CheckLowered("Reshape Lookup", [&](Quantized& q) { return q->Op("Tanh", {small(q)}); });
  CheckLowered("Reshape Lookup", "Reshape Dequantize Max Quantize", [&](Quantized& q) {
    return q->Op("Max", {small(q), q->Scalar(1)});
  });
}

TEST_CASE("a maximum that may be of nothing stays with the floats, which can be infinite") {
  const auto largest = [](int64_t axis, const Shape& shape) {
    return [=](Quantized& q) { return q->Op("ReduceMax", {q.Input(shape, 1), q->Ints({axis})}); };
  };
  CheckLowered("Dequantize ReduceMax Quantize", largest(0, {0, 3}));
  Quantized known(kUInt8);
  known.Check(known.Quantize(largest(1, {2, 3})(known)), "ReduceMax Lookup");
  for (const Attributes& window :
       {Attributes{{"kernel", Ints{2}}, {"pads", Ints{2, 0}}},
        Attributes{{"kernel", Ints{2}}, {"pads", Ints{1, 1}}, {"dilations", Ints{4}}}}) {
    CheckLowered("Dequantize MaxPool Quantize", [&](Quantized& q) {
      return q->Op("MaxPool", {q.Input({1, 3, 2}, 1)}, window);
    });
  }
}

TEST_CASE("constants that are not finite, or would not be in steps of the result, stay with the floats") {
  Quantized q(kInt8);
  const Value bias = q->Constant(FloatTensor({2}, {NAN, 1}).View());
  q.Check(q.Quantize(q->Op("MatMul", {q.Input({3, 9}), q.Weights({9, 2}), bias})),
          "QuantizedMatMul+Bias Quantize");
  Quantized tiny(kInt8);
  tiny.Check(tiny.Quantize(tiny->Op("Add", {tiny.Input({3, 9}, 4000), tiny.Input({3, 9}, 4000)}), 2e-36),
             "Dequantize Dequantize Add Quantize");
}

TEST_CASE("pools, means and resizes stay integers") {
  const Attributes window = {{"kernel", Ints{3, 2}}, {"pads", Ints{1, 1, 1, 0}}};
  const Shape image = {2, 5, 4, 19};
  CheckLowered("QuantizedAveragePool",
               [&](Quantized& q) { return q->Op("AveragePool", {q.Input(image)}, window); });
  CheckLowered("QuantizedAveragePool Lookup", "QuantizedAveragePool QuantizedAdd",
               [&](Quantized& q) { return q.Clip(q->Op("AveragePool", {q.Input(image)}, window)); });
  CheckLowered("MaxPool", [&](Quantized& q) { return q->Op("MaxPool", {q.Input(image, 5)}, window); });
  CheckLowered("QuantizedMean", [&](Quantized& q) {
    return q->Op("ReduceMean", {q.Input(image), q->Ints({1, 2})});
  });
  CheckLowered("Dequantize ReduceMean Quantize", [&](Quantized& q) {
    return q->Op("ReduceMean", {q.Input(image), q->Ints({1, 3})});
  });
  const auto resize = [&](const char* mode) {
    return [=](Quantized& q) {
      return q->Op("Resize", {q.Input(image, 5), {}, q->Ints({7, 11}), q->Ints({1, 2})}, {{"mode", mode}});
    };
  };
  CheckLowered("Resize", resize("nearest"));
  CheckLowered("QuantizedResize", resize("linear"));
  CheckLowered("Dequantize Resize Quantize", resize("cubic"));
}

TEST_CASE("what only moves elements moves the integers") {
  CheckLowered("Transpose Gather", [](Quantized& q) {
    return q->Op("Gather", {q->Op("Transpose", {q.Input({4, 9}, 5)}), q->Ints({8, 0})});
  });
  CheckLowered("Pad", [](Quantized& q) { return q->Op("Pad", {q.Input({4, 9}, 5), q->Ints({1, 2, 0, 1})}); });
  CheckLowered("Lookup Pad", "QuantizedAdd Pad", [](Quantized& q) {
    return q.Clip(q->Op("Pad", {q.Input({4, 9}), q->Ints({1, 2, 0, 1}), q->Scalar(3)}));
  });
  CheckLowered("Lookup Quantize Concat", "QuantizedAdd Quantize Concat", [](Quantized& q) {
    return q->Op("Concat", {q.Input({2, 9}, 5), q.Input({3, 9}), q.Floats({1, 9})});
  });
}

TEST_CASE("a backend without integer operators gets floats, with the weights computed") {
  Quantized q(kInt8);
  q->Output("y", q.Quantize(q->Op("MatMul", {q.Input({3, 9}), q.Weights({9, 4})})));
  const Model model = q->Build();
  const auto takes = [](const NodeInfo& node) { return node.op == "MatMul"; };
  CHECK(OpsOf(ModelData::Of(FusedFor(takes, model)).graph) == "Dequantize MatMul Quantize");
  CHECK(OpsOf(ModelData::Of(model.Optimize()).graph) == "Dequantize Dequantize MatMul Quantize");
}

}  // namespace
}  // namespace plait::test
