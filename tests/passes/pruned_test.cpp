/// The pass that makes products skip the zeros of their weights.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/kernels/table.hpp"
#include "passes/check_passes.hpp"

namespace plait::test {
namespace {

using Build = std::function<Value(GraphBuilder&, Value)>;

const LoadOptions kAlways{.sparse_weights = SparseWeights::kAlways};
const LoadOptions kNever{.sparse_weights = SparseWeights::kNever};

template <class T = float>
Value Pruned(GraphBuilder& b, const Shape& shape, double density = 0.2) {
  std::vector<T> weights(shape.Elements());
  std::minstd_rand random(weights.size());
  for (T& weight : weights) {
    const bool is_kept = static_cast<double>(random() % 1000) < density * 1000;
    weight = is_kept ? static_cast<T>(static_cast<int>(random() % 7) * 2 - 7) : 0;
  }
  return b.Constant(TensorView::Of({}, shape, weights));
}

Value Layer(GraphBuilder& b, Value x, int64_t depth, int64_t columns, double density = 0.2) {
  return b.Op("MatMul", {x, Pruned(b, {depth, columns}, density)});
}

Model ModelOf(const Dims& dims, const Build& build) {
  GraphBuilder b;
  b.Output("y", build(b, b.Input("x", kF32, dims)));
  return b.Build();
}

/// With the first size left open.
void CheckForced(const Shape& shape, const std::string& expected, const Build& build) {
  Dims dims(shape.begin(), shape.end());
  dims[0] = kAny;
  const Model model = ModelOf(dims, build);
  INFO(model.Print());
  const Network pruned(model, kAlways);
  CHECK(pruned.Ops() == expected);
  const Tensors inputs = Inputs(RandomTensor(shape));
  CHECK(Distance(pruned.Run(inputs), Network(model, Plainly()).Run(inputs)) < 1e-5);
}

TEST_CASE("a pruned product keeps its epilogue") {
  CheckForced({2, 35, 20}, "PrunedMatMul+Bias+Add+Gelu", [](GraphBuilder& b, Value x) {
    return b.Op("Gelu", {b.Op("Add", {b.Op("Add", {Layer(b, x, 20, 20), RandomWeights(b, {20})}), x})});
  });
}

TEST_CASE("a pointwise convolution is pruned, and no other") {
  const auto check = [](const std::string& expected, const Shape& filters, const Attributes& attributes) {
    CheckForced({2, 7, 9, 8}, expected, [&](GraphBuilder& b, Value x) {
      return b.Op("Conv", {x, Pruned(b, filters)}, attributes);
    });
  };
  check("PrunedMatMul", {12, 1, 1, 8}, {});
  check("Slice PrunedMatMul", {12, 1, 1, 8}, {{"strides", Ints{2, 3}}, {"auto_pad", "same_lower"}});
  check("Conv", {12, 1, 1, 8}, {{"pads", Ints{0, 1, 0, 0}}});
  check("Conv", {12, 1, 1, 4}, {{"groups", 2}});
  check("Conv", {12, 1, 3, 8}, {});
}

TEST_CASE("weights on the left are pruned too") {
  const Build product = [](GraphBuilder& b, Value x) { return b.Op("MatMul", {Pruned(b, {12, 20}), x}); };
  CheckForced({20}, "Transpose PrunedMatMul Transpose Transpose", product);
  CheckForced({3, 20, 5}, "Transpose PrunedMatMul Transpose Transpose", product);
  CheckForced({20, 33}, "Transpose PrunedMatMul Transpose Transpose Add Add LeakyRelu",
              [&](GraphBuilder& b, Value x) {
                return b.Op("MatMul",
                            {Pruned(b, {12, 20}), x, RandomWeights(b, {33}), RandomWeights(b, {12, 1})},
                            {{"activation", "LeakyRelu"}, {"alpha", 0.25}});
              });
}

TEST_CASE("a run of pruned layers stays transposed, and is not copied") {
  const Build run = [](GraphBuilder& b, Value x) {
    return Layer(b, Layer(b, b.Op("Tanh", {Layer(b, x, 20, 40)}), 40, 24), 24, 10);
  };
  CheckForced({2, 37, 20}, "PrunedMatMul+Tanh Transpose PrunedMatMul Transpose PrunedMatMul", run);

  struct Kernels final : IProfiler {
    void Record(size_t, std::string_view kernel, Clock::time_point, Clock::time_point) noexcept override {
      ++(kernel.starts_with("pruned") ? pruned : others);
    }
    int pruned = 0;
    int others = 0;
  } kernels;
  Network(ModelOf({2, 37, 20}, run), kAlways).Run(Inputs(RandomTensor({2, 37, 20})), {.profiler = &kernels});
  CHECK(kernels.pruned == 3);
  CHECK(kernels.others == 0);
}

TEST_CASE("a result that anything else reads is not transposed") {
  CheckForced({37, 20}, "PrunedMatMul PrunedMatMul+Add", [](GraphBuilder& b, Value x) {
    const Value hidden = Layer(b, x, 20, 24);
    return b.Op("Add", {Layer(b, hidden, 24, 24), hidden});
  });
  CheckForced({37, 20}, "PrunedMatMul MatMul",
              [](GraphBuilder& b, Value x) { return Layer(b, Layer(b, x, 20, 24), 24, 24, 1); });
}

TEST_CASE("pruned products of bytes give the integers of dense ones") {
  const auto layer = [](GraphBuilder& b, Value bytes, int64_t depth, int64_t columns) {
    const Value zero = b.Scalar(0, DataType::kInt8);
    const Value x = b.Op("Dequantize", {bytes, b.Scalar(0.01), b.Scalar(3, DataType::kInt8)});
    const Value weights =
        b.Op("Dequantize", {Pruned<int8_t>(b, {depth, columns}), RandomWeights(b, {columns}, 7, 0.1F), zero});
    return b.Op("Quantize", {b.Op("MatMul", {x, weights}), b.Scalar(0.01), b.Scalar(3, DataType::kInt8)});
  };
  const Model model = ModelOf({kAny, 300}, [&](GraphBuilder& b, Value x) {
    const Value bytes = b.Op("Quantize", {x, b.Scalar(0.01), b.Scalar(3, DataType::kInt8)});
    return layer(b, layer(b, bytes, 300, 40), 40, 270);
  });
  const Network pruned(model, kAlways);
  CHECK(pruned.Ops() == "Quantize PrunedQuantizedMatMul Transpose PrunedQuantizedMatMul");
  const Tensors inputs = Inputs(RandomTensor({70, 300}));
  CHECK(SameBits(pruned.Run(inputs), Network(model, kNever).Run(inputs)));
}

TEST_CASE("the choice follows the density and the option, and is reported") {
  const auto workload = [](double density, const LoadOptions& options, int64_t rows = 128) {
    const Model model =
        ModelOf({rows, 384}, [&](GraphBuilder& b, Value x) { return Layer(b, x, 384, 384, density); });
    const WorkloadInfo info = Network(model, options).Info().workloads.at(0);
    CHECK(std::abs(info.density.value_or(-1) - density) < 0.01);
    return info.kernel.substr(0, info.kernel.find('.'));
  };
  CHECK(workload(0.05, {}) == "pruned");
  CHECK(workload(0.55, {}, 1) == "matmul");
  // Only with four lanes does the pruned kernel win here.
  CHECK(workload(0.55, {}) == (cpu::ChooseKernels({}).vector_width > 4 ? "matmul" : "pruned"));
  CHECK(workload(1, {}) == "matmul");
  CHECK(workload(0.05, kNever) == "matmul");
  CHECK(workload(0.05, {.disabled_passes = {"pruned"}}) == "matmul");
  CHECK(workload(0.05, {.backends = {"ref"}}) == "plain");
  CHECK(workload(0.9, kAlways) == "pruned");
  CHECK(workload(1, kAlways) == "matmul");
}

TEST_CASE("a layer that gains on many rows alone is dense on few, within its reservation") {
  const Model model =
      ModelOf({kAny, 128}, [](GraphBuilder& b, Value x) { return Layer(b, x, 128, 256, 0.15); });
  const Network network(model, {.max_shapes = {{"x", {300, 128}}}});
  CHECK(network.Info().workloads.at(0).kernel.starts_with("pruned_or_dense"));
  network.handle->Allocate();
  const size_t requests = network.allocator->requests;
  for (const auto& [rows, kernel] : {std::pair{1, "matmul"}, {256, "pruned"}}) {
    const Tensors inputs = Inputs(RandomTensor({rows, 128}));
    CHECK(Distance(network.Run(inputs), Network(model, Plainly()).Run(inputs)) < 1e-5);
    CHECK(network.handle->GetExecutionDataAt(0).second.kernel.starts_with(kernel));
  }
  CHECK(network.allocator->requests == requests);
}

TEST_CASE("at nine tenths zeros a large layer keeps one form, whatever its rows") {
  const Model model = ModelOf({kAny, 1024}, [](GraphBuilder& b, Value x) {
    const Values unit = {b.Scalar(1), b.Scalar(0, DataType::kInt8)};
    const auto real = [&](Value bytes) { return b.Op("Dequantize", {bytes, unit[0], unit[1]}); };
    return b.Op("MatMul",
                {real(b.Op("Quantize", {x, unit[0], unit[1]})), real(Pruned<int8_t>(b, {1024, 1024}, 0.1))});
  });
  CHECK(Network(model).Info().weight_bytes < 1024 * 1024 / 4);
}

TEST_CASE("narrow layers of bytes are pruned for their size, though with VNNI they gain little time") {
  constexpr int64_t kWidth = 384;
  constexpr int64_t kLayers = 8;
  const Model model = ModelOf({128, kWidth}, [&](GraphBuilder& b, Value x) {
    const Values unit = {b.Scalar(1), b.Scalar(0, DataType::kInt8)};
    const auto real = [&](Value bytes) { return b.Op("Dequantize", {bytes, unit[0], unit[1]}); };
    // Equal weights would be kept once.
    for (int64_t layer = 0; layer < kLayers; ++layer) {
      const Value weights =
          real(Pruned<int8_t>(b, {kWidth, kWidth}, 0.0995 + 0.001 * static_cast<double>(layer)));
      x = b.Op("MatMul", {real(b.Op("Quantize", {x, unit[0], unit[1]})), weights});
    }
    return x;
  });
  const size_t bytes = Network(model).Info().weight_bytes;
  CHECK(bytes < kLayers * kWidth * kWidth / 3);
  CHECK(bytes > kLayers * kWidth * kWidth / 10);
}

TEST_CASE("a pruned row has the same bits alone as among others") {
  const Network network(ModelOf({kAny, 300}, [](GraphBuilder& b, Value x) { return Layer(b, x, 300, 270); }),
                        kAlways);
  const Tensors many = Inputs(RandomTensor({9, 300}));
  const Tensors together = network.Run(many);
  for (const int64_t count : {1, 2}) {
    Tensor few = RandomTensor({count, 300});
    std::memcpy(few.Data(), many[0].Data(), few.Bytes());
    const Tensors alone = network.Run(Inputs(std::move(few)));
    CHECK(std::memcmp(alone[0].Data(), together[0].Data(), alone[0].Bytes()) == 0);
  }
}

TEST_CASE("a strided pruned convolution needs no more memory for a size that its stride does not divide") {
  const Model model = ModelOf({2, kAny, 64}, [](GraphBuilder& b, Value x) {
    return b.Op("Conv", {x, Pruned(b, {16, 1, 64})}, {{"strides", Ints{2}}});
  });
  const Network network(model,
                        {.sparse_weights = SparseWeights::kAlways, .max_shapes = {{"x", {2, 512, 64}}}});
  network.handle->Allocate();
  const size_t requests = network.allocator->requests;
  network.Run(Inputs(RandomTensor({2, 511, 64})));
  CHECK(network.allocator->requests == requests);
}

TEST_CASE("weights on the left of a batch stay dense unless asked") {
  const auto ops = [](const Dims& dims) {
    return Network(ModelOf(dims,
                           [](GraphBuilder& b, Value x) {
                             return b.Op("MatMul", {Pruned(b, {256, 256}, 0.02), x});
                           }))
        .Ops();
  };
  CHECK(ops({1, 256, 128}) == "Transpose PrunedMatMul Transpose Transpose");
  CHECK(ops({8, 256, 128}) == "MatMul");
}

TEST_CASE("at nine tenths zeros the weights take under a quarter, and tied ones are stored once") {
  const auto share = [](const Build& build) {
    const Model model = ModelOf({128, 384}, build);
    return static_cast<double>(Network(model, kAlways).Info().weight_bytes) /
           static_cast<double>(Network(model, kNever).Info().weight_bytes);
  };
  CHECK(share([](GraphBuilder& b, Value x) { return Layer(b, x, 384, 384, 0.1); }) < 0.16);
  CHECK(share([](GraphBuilder& b, Value x) {
          const Value tied = Pruned(b, {384, 384}, 0.1);
          return b.Op("MatMul", {b.Op("MatMul", {x, tied}), tied});
        }) < 0.16);
  CHECK(share([](GraphBuilder& b, Value x) {
          const Values unit = {b.Scalar(1), b.Scalar(0, DataType::kInt8)};
          const auto real = [&](Value bytes) { return b.Op("Dequantize", {bytes, unit[0], unit[1]}); };
          return b.Op("MatMul", {real(b.Op("Quantize", {x, unit[0], unit[1]})),
                                 real(Pruned<int8_t>(b, {384, 384}, 0.1))});
        }) < 0.25);
}

}  // namespace
}  // namespace plait::test
