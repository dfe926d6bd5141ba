/// Products in bf16, on the tables that have them.

#include "backends/cpu/probe.hpp"
#include "backends/ref/backend.hpp"
#include "backends/sweeps.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

using Ints = std::vector<int64_t>;

/// Asks its backend for bf16.
class Bf16Backend final : public IBackend {
 public:
  explicit Bf16Backend(const IBackend& inner) : inner_(inner) {}

  BackendId Id() const override { return inner_.Id(); }
  std::unique_ptr<IWorkload> CreateCopy() const override { return inner_.CreateCopy(); }
  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const override {
    Context asking(context);
    return inner_.CreateWorkload(node, asking);
  }

 private:
  class Context final : public ILoadContext {
   public:
    explicit Context(ILoadContext& inner) : inner_(inner) {}

    const void* Pack(const void* constant, std::string_view form, size_t bytes,
                     const std::function<void(void*)>& fill) override {
      return inner_.Pack(constant, form, bytes, fill);
    }
    Precision GetPrecision() const override { return Precision::kBFloat16; }

   private:
    ILoadContext& inner_;
  };

  const IBackend& inner_;
};

/// With `is_rounded`, the kernel must be one of bf16, and agree with f32 on operands that were rounded to
/// that.
void Check(const Node& node, bool is_rounded = true) {
  Node rounded = node;
  for (size_t input = 0; is_rounded && input < 2; ++input) {
    rounded.inputs[input] = node.inputs[input]->As(DataType::kBFloat16).As(DataType::kFloat32);
  }
  const Array expected = Run(*ref::CreateBackend(), rounded, {}).value()[0];
  const Shape& weights = node.inputs[1]->shape;
  size_t tables = 0;
  for (const Subject& table : Tables()) {
    if (!table.backend->Description().ends_with("with bf16")) {
      continue;
    }
    ++tables;
    const Subject asked{table.name, std::make_unique<Bf16Backend>(*table.backend), table.must_take};
    for (const Variant& variant : kVariants) {
      if (variant.constants == Constants::kAllButFirst) {
        INFO(table.name << ", " << variant.name << ": " << Describe(node));
        const Observation seen = Observe(asked, node, variant);
        CHECK((seen.kernel.find(".bf16.") != std::string::npos) == is_rounded);
        const std::string difference =
            Difference(seen.outputs[0], expected, OfSum(weights.Elements() / expected.shape.Back()));
        INFO(difference);
        CHECK(difference.empty());
      }
    }
  }
  CHECK(tables > 0);
}

/// Half of x is zero, as after a Relu. A pair whose second is zero has the bits of a denormal float.
Node ProductOf(std::string_view op, const Shape& x, const Shape& weights, const Attributes& attributes = {}) {
  Random random(x.Elements());
  const Array rectified = Run(*ref::CreateBackend(), {"Relu", {random.Uniform(x)}}, {}).value()[0];
  return {op, {rectified, random.Uniform(weights)}, attributes};
}

TEST_CASE("a product in bf16 rounds its operands, and nothing else") {
  for (int64_t rows = 1; rows <= 7; ++rows) {
    Check(ProductOf("MatMul", {rows, 14 + 2 * rows}, {14 + 2 * rows, 23 * rows}));
  }
  Check(ProductOf("MatMul", {18}, {18, 130}));
  Node deep = ProductOf("MatMul", {2, 3, 1600}, {1600, 17}, {{"activation", "Tanh"}});
  deep.inputs.insert(deep.inputs.end(), {Wholes({17}), Wholes({3, 17})});
  Check(deep);
}

TEST_CASE("so does a convolution, whatever its window") {
  const Attributes same = {{"auto_pad", "same_upper"}};
  Check(ProductOf("Conv", {2, 5, 5, 18}, {70, 1, 1, 18}));
  Check(ProductOf("Conv", {1, 6, 7, 16}, {9, 5, 5, 16}, same));
  Check(
      ProductOf("Conv", {1, 6, 7, 40}, {9, 3, 3, 40}, {{"pads", Ints{1, 1, 1, 1}}, {"strides", Ints{2, 2}}}));
  Check(ProductOf("Conv", {1, 8, 8, 130}, {32, 3, 3, 130}, same));
  Check(ProductOf("Conv", {2, 9, 20}, {5, 3, 20}, {{"dilations", Ints{2}}}));
}

TEST_CASE("a picture gets a fourth channel for a large window") {
  const Attributes strided = {{"pads", Ints{3, 3, 3, 3}}, {"strides", Ints{2, 2}}};
  Check(ProductOf("Conv", {2, 13, 23, 3}, {70, 7, 7, 3}, strided));
  Check(ProductOf("Conv", {1, 6, 5, 3}, {1, 5, 5, 3}));
  Check(ProductOf(
      "PooledConv", {2, 13, 23, 3}, {20, 5, 5, 3},
      {{"pool_kernel", Ints{3, 3}}, {"pool_strides", Ints{2, 2}}, {"pool_pads", Ints{1, 1, 1, 1}}}));
  Check(ProductOf("Conv", {1, 6, 5, 3}, {8, 3, 3, 3}, strided), false);
}

TEST_CASE("what has no pairs, or is faster without, stays in f32") {
  Check(ProductOf("MatMul", {3, 17}, {17, 5}), false);
  Check(ProductOf("MatMul", {3, 4}, {4, 5}), false);
  Check(ProductOf("MatMul", {2, 3, 18}, {2, 18, 5}), false);
  Check(ProductOf("Conv", {1, 4, 4, 32}, {6, 1, 1, 16}, {{"groups", 2}}), false);
  Check(ProductOf("Conv", {1, 4, 4, 32}, {6, 3, 3, 32}), false);
}

}  // namespace
}  // namespace plait::test
