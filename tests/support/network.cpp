#include "support/network.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include <sys/mman.h>
#include <unistd.h>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"

namespace plait::test {
namespace {

template <class T>
Tensor TensorOf(const Shape& shape, const std::vector<T>& values) {
  Tensor tensor({}, DataTypeOf<T>(), shape);
  PLAIT_ASSERT(std::ssize(values) == shape.Elements());
  std::ranges::copy(values, tensor.As<T>().begin());
  return tensor;
}

size_t PageSize() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

bool IsGuarded(const IMemorySpace& space, MemoryUse use) {
  return space.Name() == "host" && use == MemoryUse::kWorking;
}

}  // namespace

Tensor FloatTensor(const Shape& shape, const Floats& values) {
  return TensorOf(shape, values);
}

Tensor IntTensor(const Shape& shape, const Ints& values) {
  return TensorOf(shape, values);
}

Tensor BoolScalar(bool value) {
  Tensor tensor({}, DataType::kBool, {});
  tensor.As<bool>()[0] = value;
  return tensor;
}

Tensor RandomTensor(const Shape& shape, uint32_t seed) {
  Tensor tensor({}, kF32, shape);
  std::minstd_rand random(seed * 7919 + 1);
  for (float& value : tensor.As<float>()) {
    value = static_cast<float>(random() % 2000) / 1000 - 1;
  }
  return tensor;
}

Tensor CountingTensor(const Shape& shape) {
  Tensor tensor({}, kF32, shape);
  const std::span<float> values = tensor.As<float>();
  std::iota(values.begin(), values.end(), 0.0F);
  return tensor;
}

Value RandomWeights(GraphBuilder& builder, const Shape& shape, uint32_t seed, float scale) {
  Tensor weights = RandomTensor(shape, seed);
  for (float& weight : weights.As<float>()) {
    weight *= scale;
  }
  return builder.Constant(weights.View());
}

Floats FloatsOf(const Tensor& tensor) {
  return {tensor.As<float>().begin(), tensor.As<float>().end()};
}

Ints IntsOf(const Tensor& tensor) {
  return {tensor.As<int64_t>().begin(), tensor.As<int64_t>().end()};
}

Ints SizesOf(const Tensor& tensor) {
  return {tensor.GetShape().begin(), tensor.GetShape().end()};
}

std::vector<TensorView> ViewsOf(const Tensors& tensors) {
  std::vector<TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::View);
  return views;
}

std::vector<OutputBuffer> BuffersOf(Tensors& tensors) {
  std::vector<OutputBuffer> buffers;
  for (Tensor& tensor : tensors) {
    std::memset(tensor.Data(), 0xff, tensor.Bytes());
    buffers.push_back({tensor.Name(), tensor.Type(), tensor.Data(), tensor.Bytes()});
  }
  return buffers;
}

bool SameBits(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return x.GetShape() == y.GetShape() && x.Type() == y.Type() &&
           std::memcmp(x.Data(), y.Data(), x.Bytes()) == 0;
  });
}

double Distance(const Tensors& actual, const Tensors& expected) {
  if (!std::ranges::equal(actual, expected, {}, &Tensor::GetShape, &Tensor::GetShape)) {
    return INFINITY;
  }
  double worst = 0;
  for (size_t output = 0; output < actual.size(); ++output) {
    double difference = 0;
    double magnitude = 1;
    for (int64_t i = 0; i < expected[output].GetShape().Elements(); ++i) {
      const double got = LoadFloat(actual[output].Type(), actual[output].Data(), i);
      const double want = LoadFloat(expected[output].Type(), expected[output].Data(), i);
      if (got == want || (std::isnan(got) && std::isnan(want))) {
        continue;
      }
      if (!std::isfinite(got - want)) {
        return INFINITY;
      }
      difference = std::max(difference, std::abs(got - want));
      magnitude = std::max(magnitude, std::abs(want));
    }
    worst = std::max(worst, difference / magnitude);
  }
  return worst;
}

void* WatchfulAllocator::Allocate(IMemorySpace& space, size_t bytes, MemoryUse use) noexcept {
  if (requests++ >= refuse_from) {
    return nullptr;
  }
  (use == MemoryUse::kWeights ? weight_bytes : working_bytes) += bytes;
  if (!IsGuarded(space, use)) {
    return space.Allocate(bytes, use);
  }
  const size_t usable = RoundUp(bytes, PageSize());
  auto* pages = static_cast<std::byte*>(space.Allocate(usable + PageSize(), use));
  mprotect(pages + usable, PageSize(), PROT_NONE);
  return std::memset(pages + usable - bytes, 0xff, bytes);
}

void WatchfulAllocator::Free(IMemorySpace& space, void* address, size_t bytes, MemoryUse use) noexcept {
  (use == MemoryUse::kWeights ? weight_bytes : working_bytes) -= bytes;
  if (!IsGuarded(space, use)) {
    return space.Free(address, bytes, use);
  }
  const size_t usable = RoundUp(bytes, PageSize());
  space.Free(static_cast<std::byte*>(address) + bytes - usable, usable + PageSize(), use);
}

Network::Network(const Model& model, const LoadOptions& options, RuntimeOptions runtime_options) {
  if (runtime_options.allocator == nullptr) {
    runtime_options.allocator = allocator;
  }
  runtime = IRuntime::Create(runtime_options);
  id = runtime->LoadNetwork(model, options);
  handle = runtime->CreateWorkingMemHandle(id);
}

Tensors Network::Run(const Tensors& inputs, const RunOptions& options) const {
  return runtime->Execute(*handle, ViewsOf(inputs), options);
}

std::string Network::Ops() const {
  return Join(
      Info().workloads, [](const WorkloadInfo& workload) { return workload.op; }, " ");
}

LoadOptions Plainly() {
  return {.backends = {"ref"}, .disabled_passes = {"all"}};
}

Model SmallConvNet(int64_t channels) {
  GraphBuilder b("convnet");
  uint32_t seed = 0;
  const auto channels_last = [&](std::string_view op, Values inputs, const Attributes& attributes) {
    inputs[0] = b.Op("Transpose", {inputs[0]}, {{"perm", Ints{0, 2, 3, 1}}});
    return b.Op("Transpose", {b.Op(op, inputs, attributes)}, {{"perm", Ints{0, 3, 1, 2}}});
  };
  const auto conv_norm = [&](Value x, int64_t from) {
    const Value weights = RandomWeights(b, {channels, 3, 3, from}, ++seed, 0.2F);
    const Value conv = channels_last("Conv", {x, weights}, {{"pads", Ints{1, 1, 1, 1}}});
    const Value scaled = b.Op("Mul", {conv, RandomWeights(b, {channels, 1, 1}, ++seed)});
    return b.Op("Add", {scaled, RandomWeights(b, {channels, 1, 1}, ++seed)});
  };
  Value x = b.Op("Relu", {conv_norm(b.Input("x", kF32, {kAny, 3, kAny, kAny}), 3)});
  x = channels_last("MaxPool", {x}, {{"kernel", Ints{2, 2}}, {"strides", Ints{2, 2}}});
  x = b.Op("Relu", {b.Op("Add", {conv_norm(b.Op("Relu", {conv_norm(x, channels)}), channels), x})});
  x = b.Op("Flatten", {b.Op("ReduceMean", {x, b.Ints({2, 3})})});
  b.Output("y", b.Op("Softmax", {b.Op("MatMul", {x, RandomWeights(b, {channels, 10}, ++seed)})}));
  return b.Build();
}

Model SmallTransformer() {
  constexpr int64_t kWidth = 32;
  GraphBuilder b("transformer");
  uint32_t seed = 0;
  const auto dense = [&](Value x, int64_t from, int64_t to) {
    const Value product = b.Op("MatMul", {x, RandomWeights(b, {from, to}, ++seed, 0.2F)});
    return b.Op("Add", {RandomWeights(b, {to}, ++seed), product});
  };
  const auto regroup = [&](Value x, const Ints& tail) {
    const Value leading = b.Op("Gather", {b.Op("Shape", {x}), b.Ints({0, 1})});
    return b.Op("Reshape", {x, b.Op("Concat", {leading, b.Ints(tail)})});
  };
  const Value x = b.Input("x", kF32, {kAny, kAny, kWidth});
  const auto heads = [&](const Ints& perm) {
    return b.Op("Transpose", {regroup(dense(x, kWidth, kWidth), {4, kWidth / 4})}, {{"perm", perm}});
  };
  const Value scores = b.Op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
  const Value mixed =
      b.Op("MatMul", {b.Op("Softmax", {b.Op("Div", {scores, b.Scalar(3)})}), heads({0, 2, 1, 3})});
  const Value merged = regroup(b.Op("Transpose", {mixed}, {{"perm", Ints{0, 2, 1, 3}}}), {kWidth});
  const Value normed = b.Op("LayerNorm", {b.Op("Add", {dense(merged, kWidth, kWidth), x})});
  const Value hidden = b.Op("Gelu", {dense(normed, kWidth, 4 * kWidth)});
  b.Output("y", b.Op("LayerNorm", {b.Op("Add", {dense(hidden, 4 * kWidth, kWidth), normed})}));
  return b.Build();
}

}  // namespace plait::test
