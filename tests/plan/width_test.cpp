// Wide graphs, which take other ways through the planner and the checks of a run than narrow ones.
#include <algorithm>

#include "support/catch.hpp"
#include "support/network.hpp"

namespace plait::test {
namespace {

TEST_CASE("a thousand live values keep their elements, and smaller shapes fit their reservation") {
  constexpr int kParts = 1000;
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {kAny});
  Values parts;
  for (int part = 0; part < kParts; ++part) {
    parts.push_back(b.Op("Add", {x, b.Scalar(part)}));
  }
  b.Output("y", b.Op("Concat", parts));
  const Network network(b.Build(), {.max_shapes = {{"x", {40}}}});
  network.handle->Allocate();
  const size_t reserved = network.handle->GetMemoryUsage().working_bytes;
  for (const int length : {40, 17, 1}) {
    Floats expected;
    for (int place = 0; place < kParts * length; ++place) {
      const int part = place / length;
      expected.push_back(static_cast<float>(part + place % length));
    }
    CHECK(FloatsOf(network.Run(Inputs(CountingTensor({length})))[0]) == expected);
    CHECK(network.handle->GetMemoryUsage().working_bytes == reserved);
  }
}

TEST_CASE("among many ports each is found by its name, and so is each overlap") {
  constexpr size_t kPorts = 30;
  GraphBuilder b;
  std::vector<std::string> names;
  for (size_t port = 0; port < kPorts; ++port) {
    const std::string& name = names.emplace_back("p" + std::to_string(port));
    b.Output(name, b.Op("Add", {b.Input(name, kF32, {2}), b.Scalar(100.0 * static_cast<double>(port))}));
  }
  const Network network(b.Build());
  // Each input overlaps the next, which is allowed. The outputs lie behind them.
  Floats memory(4 * kPorts);
  std::vector<TensorView> inputs;
  std::vector<OutputBuffer> outputs;
  const auto pair_at = [&](size_t place) { return std::span(memory).subspan(place, 2); };
  const auto output_at = [&](size_t port, size_t place) {
    return OutputBuffer{names[port], kF32, pair_at(place).data(), pair_at(place).size_bytes()};
  };
  for (size_t port = kPorts; port-- > 0;) {
    memory[port] = static_cast<float>(port);
    inputs.push_back(TensorView::Of(names[port], {2}, pair_at(port)));
    outputs.push_back(output_at(port, kPorts + 1 + 2 * port));
  }
  const auto run = [&] { network.runtime->Execute(*network.handle, inputs, outputs); };
  run();
  for (size_t port = 0; port < kPorts; ++port) {
    CHECK(memory[kPorts + 1 + 2 * port] == static_cast<float>(101 * port));
  }

  outputs.front() = output_at(kPorts - 1, kPorts + 2 + 2 * (kPorts - 2));
  CheckError(ErrorCode::kInvalidArgument, {R"(output "p29" overlaps that of "p28")"}, run);
  outputs.front() = output_at(kPorts - 1, 7);
  CheckError(ErrorCode::kInvalidArgument, {R"(output "p29" overlaps input)"}, run);
  inputs.front().name = "p15x";
  CheckError(ErrorCode::kInvalidArgument, {R"(no input named "p15x")"}, run);
}

}  // namespace
}  // namespace plait::test
