/// Custom operators from PTX.
#include <plait/cuda/toolchain.hpp>

#include "backends/cuda/fixture.hpp"
#include "formats/files.hpp"
#include "os/host.hpp"
#include "samples/custom_operator/snake.hpp"

namespace plait::test {
namespace {

/// The sample's kernel, with the copy of its source that the stand-in runs.
std::string SnakePtx() {
  const std::string text = "// plait kernel\n" + ContentOf(os::EnvironmentVariable("PLAIT_TEST_SNAKE"));
  const cuda::Source source{{"snake.cu", text + "__device__ char source[] = R\"s(" + text + ")s\";"}};
  return cuda::Toolchain().Compile(source, {8, 0})->bytes;
}

Model Between(const std::shared_ptr<const CustomOperator>& op) {
  GraphBuilder b;
  const Value x = b.Op("Neg", {b.Input("x", kF32, {kAny})});
  b.Output("y", b.Op("Abs", {b.Node(op, {x}, {{"alpha", 2.0}}, "the node")[0]}));
  return b.Build();
}

TEST_CASE_METHOD(OnStandIn, "a custom operator runs on the device from PTX, or else on the host") {
  const bool has_ptx = GENERATE(true, false);
  const Model model = Between(snake::Create(has_ptx ? SnakePtx() : ""));
  const Network network = OnCuda(model);
  CHECK(network.Info().workloads.at(1).backend == (has_ptx ? "cuda" : "cpu"));
  // The repeats are captured and replayed.
  for (const uint32_t seed : {1, 2, 3, 4}) {
    const Tensors inputs = Inputs(RandomTensor({seed < 4 ? 1000 : 3}, seed));
    CHECK(Distance(network.Run(inputs), Network(model, Plainly()).Run(inputs)) < 1e-6);
  }
}

TEST_CASE_METHOD(OnStandIn, "bad PTX is an error at load that names the node") {
  CheckError(ErrorCode::kInvalidArgument, {"the node"}, [] { OnCuda(Between(snake::Create("nonsense"))); });
  auto misnamed = std::make_shared<CustomOperator>(*snake::Create());
  misnamed->cuda = [](const NodeInfo& /*node*/) {
    PtxKernel kernel = snake::OnCuda(SnakePtx(), 1);
    kernel.entry = "snail";
    return kernel;
  };
  CheckError(ErrorCode::kInvalidArgument, {"the node", "snail"}, [&] { OnCuda(Between(misnamed)); });
}

}  // namespace
}  // namespace plait::test
