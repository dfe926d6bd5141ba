/// An application's plug-in that embeds the shared library.
#include <array>

#include <plait/graph_builder.hpp>
#include <plait/runtime.hpp>

extern "C" __attribute__((visibility("default"))) float Double(float value) {
  plait::GraphBuilder builder;
  const plait::Value x = builder.Input("x", plait::DataType::kFloat32, {1});
  builder.Output("y", builder.Op("Add", {x, x}));
  const auto runtime = plait::IRuntime::Create();
  const auto handle = runtime->CreateWorkingMemHandle(runtime->LoadNetwork(builder.Build()));
  const std::array elements = {value};
  const std::array inputs = {plait::TensorView::Of("x", {1}, elements)};
  return runtime->Execute(*handle, inputs)[0].As<float>()[0];
}
