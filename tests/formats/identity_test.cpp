// What a model's identity follows, and what it does not.
#include <set>

#include <plait/graph_builder.hpp>

#include "formats/examples.hpp"
#include "formats/files.hpp"
#include "graph/graph.hpp"
#include "support/catch.hpp"

namespace plait::test {
namespace {

Digest IdentityOf(const Model& model) {
  return ModelData::Of(model).identity;
}

struct Recipe {
  std::string name = "graph";
  std::string input = "x";
  std::string output = "y";
  int64_t width = 2;
  std::vector<float> weights = {1, 2};
  double inner_weight = 3;
  std::string op = "Sub";
  bool is_swapped = false;
  int64_t axis = 0;

  Model Build() const {
    GraphBuilder b(name);
    const Value x = b.Input(input, DataType::kFloat32, {width, 2});
    const Value w = b.Constant(TensorView::Of("", {2}, weights));
    const Value z = b.Op(op, is_swapped ? Values{w, x} : Values{x, w}, {}, name);
    const auto scaled = [&] { return Values{b.Op("Mul", {z, b.Scalar(inner_weight)})}; };
    const auto joined = [&] { return Values{b.Op("Concat", {z, z}, {{"axis", axis}})}; };
    b.Output(output, b.If(b.Input("flag", DataType::kBool, {}), scaled, joined).front());
    return b.Build();
  }
};

TEST_CASE("a built model's identity follows everything that it computes with") {
  CHECK(IdentityOf(Recipe().Build()) == IdentityOf(Recipe{.name = "other"}.Build()));
  const std::vector<Recipe> recipes = {{},
                                       {.input = "u"},
                                       {.output = "v"},
                                       {.width = 3},
                                       {.weights = {1, 2.5}},
                                       {.inner_weight = 4},
                                       {.op = "Div"},
                                       {.is_swapped = true},
                                       {.axis = 1}};
  std::set<Digest> identities;
  for (const Recipe& recipe : recipes) {
    CHECK(identities.insert(IdentityOf(recipe.Build())).second);
  }
}

TEST_CASE("an ONNX model's identity is the digest of its file") {
  const TemporaryFolder folder;
  const std::string file = ExampleOnnx();
  const Digest expected = DigestOf(std::as_bytes(std::span(file)));
  CHECK(IdentityOf(ReadBytes(file)) == expected);
  CHECK(IdentityOf(Model::Read(folder.Put("any.onnx", file))) == expected);
  CHECK(ModelData::Of(ReadBytes(file)).metadata.size() == 1);
}

TEST_CASE("an ONNX model's identity follows its external data, but not its folder") {
  const TemporaryFolder folder;
  const std::string file = onnx::GraphProto()
                               .Initializer("w", onnx::ExternalTensor({2}, {{"location", "data"}}))
                               .Output("w")
                               .File();
  const auto identity = [&](const std::string& place, const std::string& data) {
    folder.Put(place + "/data", data);
    return IdentityOf(Model::Read(folder.Put(place + "/model.onnx", file)));
  };
  const Digest first = identity("a", "12345678");
  CHECK(IdentityOf(ReadBytes(file, folder / "a")) == first);
  CHECK(identity("b", "12345678") == first);
  CHECK(identity("c", "12345679") != first);
}

TEST_CASE("passes and .plait files keep a model's identity") {
  for (const Model& model : {ReadBytes(ExampleOnnx()), Recipe().Build()}) {
    CHECK(IdentityOf(model.Optimize()) == IdentityOf(model));
    CHECK(IdentityOf(ReadBytes(Serialize(model))) == IdentityOf(model));
    CHECK(IdentityOf(ReadBytes(Serialize(model.Optimize()))) == IdentityOf(model));
  }
}

}  // namespace
}  // namespace plait::test
