/// An application's plug-in that embeds the library.
#include <array>

#include <plait/graph_builder.hpp>
#include <plait/runtime.hpp>

/// It also has the library throw and start threads, either of which could keep it mapped.
extern "C" __attribute__((visibility("default"))) float Double(float value) {
  plait::GraphBuilder builder;
  const plait::Value x = builder.Input("x", plait::DataType::kFloat32, {1});
  builder.Output("y", builder.Op("Add", {x, x}));
  const auto runtime = plait::IRuntime::Create();
  const plait::NetworkId network = runtime->LoadNetwork(builder.Build());
  const std::array elements = {value};
  try {
    runtime->Execute(network, std::array{plait::TensorView::Of("z", {1}, elements)});
    return 0;
  } catch (const plait::Error&) {
    const auto pool = runtime->CreateThreadpool({.threads = 1});
    const plait::Request request{.network = network, .inputs = {plait::TensorView::Of("x", {1}, elements)}};
    return pool->Schedule(request).answer.get().outputs.at(0).As<float>()[0];
  }
}
