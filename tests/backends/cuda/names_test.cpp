/// Text from a model never reaches the source of a kernel.
#include <set>

#include "backends/cuda/fixture.hpp"
#include "formats/files.hpp"
#include "os/folder.hpp"

namespace plait::test {
namespace {

using namespace std::string_literals;

/// It would end a comment, a string or the raw string that holds a kernel's text, and stop the compiler.
std::string Hostile() {
  return "*/ \" )source\"; {0} %n\n#error injected\n../\\\n\0\xff"s;
}

/// With a fused formula, and a product whose epilogue is one too. All that can have a name has `text` in it.
Model Named(const std::string& text) {
  GraphBuilder b("model" + text);
  b.SetMetadata("key" + text, text);
  const Value x = b.Input("x" + text, kF32, {kAny, 16});
  const Value product = b.Op("MatMul", {x, RandomWeights(b, {16, 16})}, {}, "product" + text);
  const Value leaky = b.Op("LeakyRelu", {product}, {{"alpha", 0.5}}, "leaky" + text);
  const Value squared =
      b.Op("Mul", {b.Op("Sub", {leaky, x}, {}, "difference" + text), x}, {}, "square" + text);
  b.SetName("inner" + text, squared);
  b.Output("y" + text, squared);
  return b.Build();
}

/// The files of all the model's kernels. Each is named after a digest of its source and options.
std::set<std::string> KernelsOf(const Model& model) {
  const TemporaryFolder folder;
  RuntimeOptions options = CudaOptions();
  options.cache_folder = folder.Path();
  options.plugin_options = {{"cuda.precompile_for", "80"}};
  IRuntime::Create(options)->LoadNetwork(model, {.backends = {"cuda"}, .allow_fallback = false});
  const std::vector<std::string> names = os::ListNames(folder / "cuda-kernels");
  return {names.begin(), names.end()};
}

TEST_CASE_METHOD(OnStandIn, "a model's names change no kernel's source") {
  const Model hostile = Named(Hostile());
  const std::set<std::string> kernels = KernelsOf(hostile);
  CHECK(kernels.size() >= 3);
  CHECK(kernels == KernelsOf(Named("")));

  const Network network(hostile, {.backends = {"cuda"}, .allow_fallback = false}, CudaOptions());
  const Tensors outputs = network.Run(rows);
  CHECK(outputs.at(0).Name() == "y" + Hostile());
  CHECK(Distance(outputs, Network(Named(""), Plainly()).Run(rows)) < 1e-5);
}

TEST_CASE("an attribute that picks a kernel's code is refused unless it is one of the known words") {
  GraphBuilder b;
  const Value x = b.Input("x", kF32, {1, 4, 4, 4});
  const auto refuses = [&](std::string_view op, const Values& inputs, const Attribute& attribute) {
    INFO(op);
    CHECK_THROWS_AS(b.Op(op, inputs, {attribute}), Error);
  };
  for (const std::string& text : {"(0);" + Hostile(), "/**/"s}) {
    refuses("MatMul", {x, x}, {"activation", "Relu" + text});
    refuses("Pad", {x, b.Ints(Ints(8, 1))}, {"mode", "edge" + text});
    refuses("Resize", {x, {}, b.Ints({1, 8, 8, 4})}, {"mode", "linear" + text});
    refuses("Formula", {x}, {"steps", "Neg" + text + " x0"});
    refuses("Formula", {x}, {"steps", "Neg x0" + text});
    refuses("Formula", {x}, {"steps", "LeakyRelu x0 alpha=1" + text});
  }
  b.Op("MatMul", {x, x}, {{"activation", "Relu"}});
  b.Op("Pad", {x, b.Ints(Ints(8, 1))}, {{"mode", "edge"}});
  b.Op("Resize", {x, {}, b.Ints({1, 8, 8, 4})}, {{"mode", "linear"}});
  b.Op("Formula", {x}, {{"steps", "Neg x0; LeakyRelu s0 alpha=1"}});
}

}  // namespace
}  // namespace plait::test
