#include <array>

#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

/// difference = a - b; picked = a[index].
Model TwoInputs() {
  GraphBuilder b("pair");
  const Value first = b.Input("a", kF32, {kAny, 2});
  b.Output("difference", b.Op("Sub", {first, b.Input("b", kF32, {kAny, 2})}, {}, "subtract"));
  b.Output("picked", b.Op("Gather", {first, b.Input("index", kI64, {})}, {}, "pick"));
  b.SetMetadata("author", "test");
  return b.Build();
}

struct Call {
  Network network{TwoInputs()};
  Floats a = {1, 2, 3, 4};
  Floats b = {1, 1, 1, 1, 1, 1};
  Ints index = {1};
  Floats difference = Floats(6, -1);
  Floats picked = Floats(2);
  std::vector<TensorView> inputs;
  std::vector<OutputBuffer> outputs;

  Call() { Reset(); }

  void Reset() {
    index[0] = 1;
    inputs = {TensorView::Of("index", {}, index), TensorView::Of("a", {2, 2}, a),
              TensorView::Of("b", {1, 2}, std::span(b).first(2))};
    outputs = {OutputBuffer::Of("picked", picked), OutputBuffer::Of("difference", difference)};
  }

  void Run(const RunOptions& options = {}) {
    network.runtime->Execute(*network.handle, inputs, outputs, options);
  }

  /// The call fails in both its forms, and the handle works afterwards.
  void CheckRefused(std::initializer_list<std::string_view> parts,
                    ErrorCode code = ErrorCode::kInvalidArgument, const RunOptions& options = {}) {
    CheckError(code, parts, [&] { Run(options); });
    CHECK(network.runtime->TryExecute(*network.handle, inputs, outputs, options) == code);
    Reset();
    Run();
    CHECK(difference == Floats{0, 1, 2, 3, -1, -1});
    CHECK(picked == Floats{3, 4});
  }
};

TEST_CASE_METHOD(Call, "tensors are matched by name or by position") {
  Run();
  CHECK(difference == Floats{0, 1, 2, 3, -1, -1});
  CHECK(outputs[1].shape == Shape{2, 2});

  const Tensors results =
      network.Run(Inputs(FloatTensor({1, 2}, {5, 6}), FloatTensor({1, 2}, {1, 2}), IntTensor({}, {-1})));
  network.handle.reset();
  network.runtime.reset();
  CHECK(results[0].Name() == "difference");
  CHECK(FloatsOf(results[0]) == Floats{4, 4});
  CHECK(FloatsOf(results[1]) == Floats{5, 6});
}

TEST_CASE_METHOD(Call, "bad inputs are named") {
  inputs[1].name = "A";
  CheckRefused({"pair: there is no input named \"A\"", R"("a", "b", "index")"});
  inputs.pop_back();
  CheckRefused({"input \"b\" (f32[?,2]) is missing"});
  inputs[2].name = "a";
  CheckRefused({"input \"a\" is given twice"});
  inputs.emplace_back();
  CheckRefused({"no input at position 3"});
  inputs[1].type = DataType::kInt32;
  CheckRefused({"input \"a\" must be f32[?,2], but is i32[2,2]"});
  inputs[1].shape = {1, 4};
  CheckRefused({"must be f32[?,2], but is f32[1,4]"});
  inputs[1].shape = {4};
  CheckRefused({"must be f32[?,2], but is f32[4]"});
  inputs[1].shape = {-2, 2};
  CheckRefused({"but has the size -2"});
  inputs[1].shape = {3, 2};
  CheckRefused({"takes 24 bytes, but it has 16"});
  inputs[1].data = nullptr;
  CheckRefused({"input \"a\" is null"});
  inputs[2].data = reinterpret_cast<const char*>(b.data()) + 1;
  CheckRefused({"not aligned"});
  inputs[2] = TensorView::Of("b", {3, 2}, b);
  CheckRefused({"pair: node \"subtract\" (Sub, inputs f32[2,2], f32[3,2]): sizes 2 and 3 do not broadcast"});
  index[0] = 2;
  CheckRefused({"pair: node \"pick\" (Gather)", "2"});
}

TEST_CASE_METHOD(Call, "bad output buffers are named") {
  outputs.pop_back();
  CheckRefused({"output \"difference\"", "missing"});
  outputs[0].type = DataType::kInt32;
  CheckRefused({"output \"picked\" is f32[2], but its buffer is for i32"});
  outputs[1].byte_size = 12;
  CheckRefused({"output \"difference\" is f32[2,2], which takes 16 bytes, but its buffer has 12"});
  outputs[1].data = a.data();
  CheckRefused({"output \"difference\" overlaps input \"a\""});
  outputs[0].data = &difference[3];
  CheckRefused({"output \"picked\" overlaps that of \"difference\""});
}

TEST_CASE_METHOD(Call, "a run can be cancelled, or miss its deadline") {
  std::stop_source stop;
  Run({.deadline = Clock::now() + std::chrono::hours(1), .stop = stop.get_token()});
  stop.request_stop();
  CheckRefused({"cancelled"}, ErrorCode::kCancelled, {.stop = stop.get_token()});
  CheckRefused({"deadline"}, ErrorCode::kDeadline, {.deadline = Clock::now()});
}

TEST_CASE_METHOD(Call, "a network and its handle describe themselves") {
  const NetworkInfo info = network.Info();
  CHECK(ToString(info.inputs[0].type) == "f32[?,2]");
  CHECK(info.outputs[1].name == "picked");
  CHECK(info.metadata.at("author") == "test");
  CHECK(network.runtime->GetOutputShapes(network.id, {{"a", {1, 2}}, {"b", {7, 2}}})[0] == Shape{7, 2});
  CHECK(network.handle->GetNetworkId() == network.id);
  CheckError(ErrorCode::kInvalidArgument, {"no plan"}, [&] { network.handle->GetExecutionDataAt(0); });

  Run();
  REQUIRE(info.workloads.size() == 2);
  CHECK(info.workloads[0].name == "subtract");
  const WorkingMemDescriptor& tensors = network.handle->GetWorkingMemDescriptorAt(0);
  CHECK(tensors.Input(1).shape == Shape{2, 2});
  CHECK(tensors.Input(1).strides == Strides{0, 1});
  CHECK(network.handle->GetWorkingMemDescriptorAt(1).Output().shape == Shape{2});
  CHECK(network.handle->GetExecutionDataAt(0).first == "cpu");
  CHECK(!network.handle->GetExecutionDataAt(0).second.kernel.empty());
  CheckError(ErrorCode::kInvalidArgument, {"no workload 2"},
             [&] { network.handle->GetWorkingMemDescriptorAt(2); });
}

TEST_CASE("descriptors point into the arena while there is one") {
  const Network network(SmallConvNet(), {.fixed_shapes = {{"x", {1, 3, 8, 8}}}});
  const auto address = [&] { return network.handle->GetWorkingMemDescriptorAt(1).Output().data; };
  CHECK(address() == nullptr);
  network.handle->Allocate();
  CHECK(address() != nullptr);
  network.handle->Free();
  CHECK(address() == nullptr);
}

TEST_CASE("load options fix sizes") {
  const Network network(SmallTransformer(), {.fixed_shapes = {{"x", {1, kDynamic, 32}}}});
  CHECK(ToString(network.Info().outputs[0].type) == "f32[1,?,32]");
  CheckError(ErrorCode::kInvalidArgument, {"must be f32[1,?,32]"}, [&] {
    network.Run(Inputs(RandomTensor({2, 3, 32})));
  });
  CheckError(ErrorCode::kInvalidArgument, {"transformer: input \"x\"", "[1,4,16]"}, [] {
    Network(SmallTransformer(), {.fixed_shapes = {{"x", {1, 4, 16}}}});
  });
  CheckError(ErrorCode::kInvalidArgument, {"no input named \"y\""}, [] {
    Network(SmallTransformer(), {.max_shapes = {{"y", {1}}}});
  });
}

TEST_CASE("a handle keeps its network alive, and ids are never reused") {
  Network network(SmallConvNet());
  const Tensors inputs = Inputs(RandomTensor({1, 3, 8, 8}));
  const Tensors expected = network.Run(inputs);
  network.runtime->UnloadNetwork(network.id);
  CHECK(SameBits(network.Run(inputs), expected));
  CheckError(ErrorCode::kInvalidArgument, {"was unloaded"},
             [&] { network.runtime->CreateWorkingMemHandle(network.id); });
  CheckError(ErrorCode::kInvalidArgument, {"never loaded"},
             [&] { network.runtime->UnloadNetwork(NetworkId{99}); });
  CheckError(ErrorCode::kInvalidArgument, {"not created by this runtime"},
             [&] { IRuntime::Create()->Execute(*network.handle, ViewsOf(inputs)); });
  CHECK(network.runtime->LoadNetwork(TwoInputs()) != network.id);

  network.runtime.reset();
  CHECK(network.allocator->weight_bytes > 0);
  network.handle.reset();
  CHECK(network.allocator->weight_bytes == 0);
  CHECK(network.allocator->working_bytes == 0);
}

}  // namespace
}  // namespace plait::test
