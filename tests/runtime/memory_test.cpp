/// Promises 1, 2 and 3, as the runtime's allocator sees them.
#include <algorithm>

#include "core/bytes.hpp"
#include "runtime/handle/plan_cache.hpp"
#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

TEST_CASE("a handle takes what it said it would, when it is needed, and gives it back") {
  const Network network(SmallConvNet());
  IWorkingMemHandle& handle = *network.handle;
  const InputShapes shapes = {{"x", {2, 3, 20, 24}}};
  const MemoryRequirement required = handle.GetRequiredMemory(shapes);
  REQUIRE(required.backends.size() == 1);
  CHECK(required.IsExact());
  CHECK(required.backends[0].backend == "cpu");
  CHECK(required.backends[0].peak_live_bytes >= ByteSize(kF32, {2, 16, 20, 24}));
  CHECK(required.backends[0].peak_live_bytes <= required.TotalBytes());
  CHECK(!handle.IsAllocated());
  CHECK(network.allocator->working_bytes == 0);

  const Tensors inputs = Inputs(RandomTensor(shapes[0].shape));
  const size_t requests = network.allocator->requests;
  if (GENERATE(true, false)) {
    handle.Allocate(shapes);
    CHECK(network.allocator->working_bytes == required.TotalBytes());
  }
  const Tensors outputs = network.Run(inputs);
  CHECK(handle.IsAllocated());
  CHECK(network.allocator->requests == requests + 1);
  CHECK(network.allocator->working_bytes == required.TotalBytes());
  CHECK(handle.GetMemoryUsage().working_bytes == required.TotalBytes());

  const size_t plan_bytes = handle.GetMemoryUsage().plan_bytes;
  handle.Free();
  handle.Free();
  CHECK(!handle.IsAllocated());
  CHECK(network.allocator->working_bytes == 0);
  CHECK(handle.GetMemoryUsage().working_bytes == 0);
  CHECK((plan_bytes > 0 && handle.GetMemoryUsage().plan_bytes == plan_bytes));
  CHECK(SameBits(network.Run(inputs), outputs));
}

TEST_CASE("a failed allocation leaves the handle unallocated and usable") {
  const Network network(SmallConvNet());
  const Tensors small = Inputs(RandomTensor({1, 3, 8, 8}));
  const Tensors expected = network.Run(small);
  network.allocator->refuse_from = 0;
  CheckError(ErrorCode::kOutOfMemory, {"bytes of host memory"}, [&] {
    network.handle->Allocate({{"x", {1, 3, 64, 64}}});
  });
  CHECK(!network.handle->IsAllocated());
  CHECK(network.allocator->working_bytes == 0);
  CheckError(ErrorCode::kOutOfMemory, {}, [&] { network.Run(small); });
  network.allocator->refuse_from = SIZE_MAX;
  CHECK(SameBits(network.Run(small), expected));
}

TEST_CASE("the operating system's refusal is an error too") {
  const Network network(SmallConvNet(), {.limits = {.tensor_bytes = SIZE_MAX}},
                        {.allocator = std::make_shared<Allocator>()});
  CheckError(ErrorCode::kOutOfMemory, {"could not allocate"}, [&] {
    network.handle->Allocate({{"x", {1 << 20, 3, 4096, 4096}}});
  });
  CHECK(!network.handle->IsAllocated());
}

TEST_CASE("a load that runs out of memory at any point leaks nothing") {
  const Model model = SmallConvNet();
  const Network network(model);
  const size_t requests = network.allocator->requests;
  const size_t held = network.allocator->weight_bytes;
  for (size_t granted = 0; granted < requests; ++granted) {
    network.allocator->refuse_from = network.allocator->requests + granted;
    CheckError(ErrorCode::kOutOfMemory, {"convnet", "could not allocate"},
               [&] { network.runtime->LoadNetwork(model); });
    CHECK(network.allocator->weight_bytes == held);
  }
}

TEST_CASE("weights are packed once, however many nodes use them") {
  GraphBuilder b;
  const Value weights = RandomWeights(b, {128, 128});
  const Value x = b.Op("MatMul", {b.Op("MatMul", {b.Input("x", kF32, {4, 128}), weights}), weights});
  const auto again = [&] { return Values{b.Op("MatMul", {x, weights})}; };
  b.Output("y", b.If(b.Input("flag", DataType::kBool, {}), again, again)[0]);
  const Network network(b.Build());
  CHECK(network.Info().weight_bytes == network.allocator->weight_bytes);
  CHECK(network.Info().weight_bytes >= ByteSize(kF32, {128, 128}));
  CHECK(network.Info().weight_bytes < ByteSize(kF32, {160, 128}));
}

TEST_CASE("tied weights stay one copy through transposes and scales") {
  GraphBuilder b;
  const Value weights = RandomWeights(b, {128, 128});
  Value x = b.Input("x", kF32, {4, 128});
  for (int layer = 1; layer <= 4; ++layer) {
    x = b.Op("Mul", {b.Op("MatMul", {x, b.Op("Transpose", {weights})}), b.Scalar(0.1 * layer)});
  }
  b.Output("y", x);
  CHECK(Network(b.Build()).Info().weight_bytes < ByteSize(kF32, {160, 128}));
}

TEST_CASE("a handle reserved for the bounds has room for inputs that broadcast") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny, 256});
  const Value mask = b.Input("mask", kF32, {kAny, 256});
  const bool by_expand = GENERATE(true, false);
  const Value wide =
      by_expand ? b.Op("Expand", {mask, b.Op("Shape", {x})}) : b.Op("Add", {b.Op("Exp", {mask}), x});
  b.Output("y", b.Op("ReduceMax", {wide}));
  const Network network(b.Build(), {.max_shapes = {{"x", {64, 256}}, {"mask", {64, 256}}}});
  network.handle->Allocate();
  const size_t requests = network.allocator->requests;
  network.Run(Inputs(RandomTensor({64, 256}), RandomTensor({1, 256})));
  CHECK(network.allocator->requests == requests);
}

TEST_CASE("Allocate() names a dimension that is still unknown") {
  const Network network(SmallTransformer(), {.max_shapes = {{"x", {4, kDynamic, 32}}}});
  CheckError(ErrorCode::kInvalidArgument, {"dimension 1 of input \"x\""},
             [&] { network.handle->Allocate(); });
}

TEST_CASE("a handle reserved for the bounds runs every smaller shape without growing") {
  const bool is_text = GENERATE(true, false);
  const bool in_callers_buffer = GENERATE(true, false);
  const auto shape_of = [&](int64_t batch, int64_t size) {
    return is_text ? Shape{batch, size, 32} : Shape{batch, 3, size, size};
  };
  const Network network(is_text ? SmallTransformer() : SmallConvNet(),
                        {.max_shapes = {{"x", shape_of(3, 40)}}});
  const size_t bytes = network.handle->GetRequiredMemory().TotalBytes();
  const std::shared_ptr<std::byte> buffer = AllocateBytes(bytes);
  in_callers_buffer ? network.handle->UseBuffer({buffer.get(), bytes}) : network.handle->Allocate();
  const size_t requests = network.allocator->requests;
  for (int64_t batch = 1; batch <= 3; ++batch) {
    for (int64_t size = 2; size <= 40; ++size) {
      network.Run(Inputs(RandomTensor(shape_of(batch, size))));
    }
  }
  CheckError(ErrorCode::kInvalidArgument, {"input \"x\"", "larger than its bound"},
             [&] { network.Run(Inputs(RandomTensor(shape_of(1, 41)))); });
  CHECK(network.allocator->requests == requests);
  CHECK(network.allocator->working_bytes == (in_callers_buffer ? 0 : bytes));
}

TEST_CASE("a reservation has room for the copy of a slice that is whole at the bound") {
  GraphBuilder b;
  const Value length = b.Op("Shape", {b.Input("x", kF32, {kAny})});
  const Value part =
      b.Op("Slice", {b.Constant(CountingTensor({100, 50}).View()), b.Ints({0}), length, b.Ints({1})});
  b.Output("y", b.Op("ReduceMax", {b.Op("Flatten", {part}, {{"axis", 0}})}));
  const Network network(b.Build(), {.max_shapes = {{"x", {50}}}});
  network.handle->Allocate();
  const size_t requests = network.allocator->requests;
  CHECK(FloatsOf(network.Run(Inputs(CountingTensor({50})))[0]) == Floats{4999});
  CHECK(FloatsOf(network.Run(Inputs(CountingTensor({49})))[0]) == Floats{4998});
  CHECK(network.allocator->requests == requests);
}

TEST_CASE("a handle runs in the caller's buffer") {
  const Network network(SmallConvNet());
  const Tensors inputs = Inputs(RandomTensor({1, 3, 16, 16}));
  const Tensors expected = network.Run(inputs);
  const size_t bytes = network.handle->GetMemoryUsage().working_bytes;
  const std::shared_ptr<std::byte> storage = AllocateBytes(bytes);
  const std::span buffer(storage.get(), bytes);

  network.handle->UseBuffer(buffer);
  CHECK(SameBits(network.Run(inputs), expected));
  CHECK(network.allocator->working_bytes == 0);
  CHECK(std::ranges::any_of(buffer, [](std::byte byte) { return byte != std::byte{0}; }));
  CheckError(ErrorCode::kOutOfMemory, {"caller's buffer has " + std::to_string(bytes)}, [&] {
    network.Run(Inputs(RandomTensor({4, 3, 16, 16})));
  });
  CheckError(ErrorCode::kInvalidArgument, {"aligned to 64"},
             [&] { network.handle->UseBuffer(buffer.subspan(4)); });
  const std::array inside = {TensorView{"x", kF32, {1, 3, 2, 2}, buffer.data(), 48}};
  CheckError(ErrorCode::kInvalidArgument, {"lies in the handle's working buffer"},
             [&] { network.runtime->Execute(*network.handle, inside); });
  std::ranges::fill(buffer, std::byte{0xff});
  CHECK(SameBits(network.Run(inputs), expected));

  network.handle->PrepareRealTime({{"x", {1, 3, 16, 16}}});
  CheckError(ErrorCode::kInvalidArgument, {"prepared for real time"},
             [&] { network.handle->UseBuffer(buffer.first(64)); });

  network.handle->Free();
  CHECK(SameBits(network.Run(inputs), expected));
  CHECK(network.allocator->working_bytes == bytes);
}

TEST_CASE("the cache of plans is bounded") {
  const Network network(SmallTransformer());
  network.handle->GetRequiredMemory({{"x", {2, 2, 32}}});
  const size_t one_plan = network.handle->GetMemoryUsage().plan_bytes;
  for (int64_t length = 3; length < 200; ++length) {
    network.handle->GetRequiredMemory({{"x", {2, length, 32}}});
  }
  CHECK(network.handle->GetMemoryUsage().plan_bytes > one_plan);
  CHECK(network.handle->GetMemoryUsage().plan_bytes < (PlanCache::kMostPlans + 1) * one_plan);
}

}  // namespace
}  // namespace plait::test
