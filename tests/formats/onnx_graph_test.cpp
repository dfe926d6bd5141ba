// How the importer reads names, order, tensors and external data, and what it refuses.
#include <cmath>

#include <plait/runtime.hpp>

#include "formats/files.hpp"
#include "formats/onnx_writer.hpp"
#include "graph/graph.hpp"
#include "support/catch.hpp"

namespace plait::test::onnx {
namespace {

using enum ErrorCode;

GraphProto WithInput(const Ints& dims = {2}) {
  return GraphProto().Input("x", dims);
}

Names NodeNames(const Model& model) {
  Names names;
  for (const GraphNode& node : ModelData::Of(model).graph.nodes) {
    names.push_back(node.name);
  }
  return names;
}

/// The elements of the model's first output, which is a constant.
template <class T>
std::vector<T> ConstantOutput(const Model& model) {
  const Graph& graph = ModelData::Of(model).graph;
  const GraphValue& value = graph.values[graph.outputs.at(0)];
  REQUIRE(value.IsConstant());
  REQUIRE(reinterpret_cast<uintptr_t>(value.data.get()) % alignof(T) == 0);
  const auto* elements = reinterpret_cast<const T*>(value.data.get());
  const size_t count = ByteSize(value.type.element, *value.type.StaticShape()) / sizeof(T);
  return {elements, elements + count};
}

GraphProto Giving(const TensorProto& tensor, const std::string& name = "w") {
  return GraphProto().Initializer(name, tensor).Output(name);
}

TEST_CASE("nodes keep the file's order where they can, and their names") {
  const Model model = WithInput()
                          .Node("Neg", {"x"}, {"a"}, {}, "first")
                          .Node("Add", {"a", "c"}, {"y"}, {}, "sum")
                          .Node("Abs", {"x"}, {"c"})
                          .Node("Exp", {"x"}, {"z"})
                          .Output("y")
                          .Output("z")
                          .Import();
  CHECK(NodeNames(model) == Names{"first", "c", "sum", "z"});
}

TEST_CASE("a long chain in reverse order is sorted") {
  constexpr int kLength = 100000;
  GraphProto graph = GraphProto().Input("0", Ints{1}).Output(std::to_string(kLength));
  for (int index = kLength; index > 0; --index) {
    graph.Node("Neg", {std::to_string(index - 1)}, {std::to_string(index)});
  }
  const Names names = NodeNames(graph.Import());
  REQUIRE(names.size() == kLength);
  CHECK(names.front() == "1");
}

TEST_CASE("a node comes after what its nested graphs read") {
  const GraphProto branch = GraphProto().Output("late");
  const Model model = WithInput()
                          .Input("c", Ints{}, kBool)
                          .Node("If", {"c"}, {"y"}, {{"then_branch", branch}, {"else_branch", branch}})
                          .Node("Neg", {"x"}, {"late"})
                          .Output("y")
                          .Import();
  CHECK(NodeNames(model) == Names{"late", "y"});
}

TEST_CASE("cycles and bad names are named") {
  const auto check = [](GraphProto graph, std::initializer_list<std::string_view> parts) {
    CheckError(kMalformedModel, parts, [&] { graph.Output("y").Import(); });
  };
  check(WithInput().Node("Add", {"x", "b"}, {"y"}).Node("Neg", {"y"}, {"b"}),
        {R"(node "b" (Neg))", R"(cycle through "y")"});
  check(WithInput().Node("Neg", {"y"}, {"y"}), {"cycle"});
  const GraphProto branch = GraphProto().Output("y");
  check(WithInput().Node("If", {"x"}, {"y"}, {{"then_branch", branch}, {"else_branch", branch}}), {"cycle"});
  check(WithInput().Node("Neg", {"ghost"}, {"y"}, {}, "flip"), {R"(node "flip" (Neg))", R"("ghost")"});
  check(WithInput(), {R"(output "y")"});
  check(WithInput().Node("Neg", {"x"}, {"y"}).Node("Abs", {"x"}, {"y"}),
        {"(Abs)", R"("y" is defined twice)"});
  check(WithInput().Input("x", Ints{}), {R"("x" is defined twice)"});
  check(WithInput().Node("Add", {"x", ""}, {"y"}), {"(Add)", "input 1 is missing"});
}

TEST_CASE("every missing operator is listed at once") {
  const GraphProto branch = GraphProto().Node("Weft", {"x"}, {"inner"}).Output("inner");
  const GraphProto graph = WithInput()
                               .Node("Warp", {"x"}, {"a"})
                               .Node("Warp", {"x"}, {"b"})
                               .Node("com.example::Relu", {"x"}, {"c"})
                               .Node("ai.onnx::Relu", {"x"}, {"d"})
                               .Node("If", {"x"}, {"y"}, {{"then_branch", branch}, {"else_branch", branch}});
  CheckError(kUnsupported,
             {R"(supported: Warp (node "a"), Weft (node "inner"), com.example.Relu (node "c"))"},
             [&] { graph.Import(); });
}

TEST_CASE("Softplus keeps its negative tail") {
  const Model model =
      WithInput({3}).Node("Softplus", {"x"}, {"s"}).Node("Log", {"s"}, {"y"}).Output("y").Import();
  const auto runtime = IRuntime::Create();
  const std::vector<float> x = {-15, -17, -60};
  const std::array inputs = {TensorView::Of("x", {3}, x)};
  const std::vector<Tensor> y =
      runtime->Execute(*runtime->CreateWorkingMemHandle(runtime->LoadNetwork(model)), inputs);
  for (size_t i = 0; i < x.size(); ++i) {
    CHECK(std::abs(y[0].As<float>()[i] - x[i]) < 1e-5);
  }
}

TEST_CASE("unsupported forms are listed with the missing operators, even behind one another") {
  const GraphProto graph = WithInput({1, 1, 4})
                               .Node("Resize", {"x"}, {"a"}, {{"mode", "area"}})
                               .Node("Warp", {"a"}, {"b"})
                               .Node("Relu", {"b"}, {"y"}, {{"gain", 2.0}})
                               .Output("y");
  CheckError(kUnsupported, {R"(Warp (node "b"))", R"(mode "area")", R"(attribute "gain")"},
             [&] { graph.Import(); });
}

TEST_CASE("what is not implemented is refused by name") {
  const auto check = [](const std::string& op, const Names& inputs, const std::vector<Attribute>& attributes,
                        std::string_view cause) {
    CheckError(kUnsupported, {R"(model in memory: node "y" ()" + op, cause}, [&] {
      WithInput({1, 1, 4}).Node(op, inputs, {"y"}, attributes).Output("y").Import();
    });
  };
  check("Relu", {"x"}, {{"gain", 2.0}}, R"(attribute "gain")");
  check("Relu", {"x", "x"}, {}, R"(input 1 ("x"))");
  check("Resize", {"x"}, {{"mode", "area"}}, R"(mode "area")");
  check("Pad", {"x", "x"}, {{"mode", "symmetric"}}, R"(mode "symmetric")");
  check("Cast", {"x"}, {{"to", int{kString}}}, "string");
  check("Constant", {}, {{"value_string", "text"}}, "value_string");

  GraphProto relu = WithInput().Node("Relu", {"x"}, {"y", "mask"}).Output("y");
  CHECK_NOTHROW(relu.Import());
  CheckError(kUnsupported, {R"(output 1 ("mask"))"}, [&] { relu.Output("mask").Import(); });
  CheckError(kUnsupported, {"opset 6", "7 to"}, [] { WithInput().Output("x").Import(6); });
  CheckError(kUnsupported, {"opset 99"}, [] { WithInput().Output("x").Import(99); });
  CheckError(kUnsupported, {R"(input "s")", "string"},
             [] { GraphProto().Input("s", Ints{}, kString).Import(); });
}

TEST_CASE("a malformed node is named once, with the file's operator") {
  const auto check = [](const std::string& op, const std::vector<Attribute>& attributes,
                        const std::string& start) {
    CheckError(kMalformedModel, {R"(model in memory: node "y" )" + start}, [&] {
      WithInput({2, 3}).Node(op, {"x", "x"}, {"y"}, attributes).Output("y").Import();
    });
  };
  check("MatMul", {}, "(MatMul, input");
  check("Gemm", {}, "(Gemm, as MatMul, input");
  check("Gemm", {{"transA", 1.0}}, R"((Gemm): attribute "transA" must be an integer)");
  check("Concat", {}, R"((Concat): attribute "axis" is missing)");
  check("Concat", {{"axis", 0}, {"axis", 1}}, R"((Concat): attribute "axis" is given twice)");
}

TEST_CASE("graphs nest only so deep") {
  const auto nested = [](size_t depth) {
    const GraphProto leaf = GraphProto().Output("c");
    GraphProto graph = leaf;
    for (size_t level = 0; level < depth; ++level) {
      graph =
          GraphProto().Node("If", {"c"}, {"y"}, {{"then_branch", graph}, {"else_branch", leaf}}).Output("y");
    }
    return graph.Input("c", Ints{}, kBool);
  };
  CHECK_NOTHROW(ReadBytes(Serialize(nested(Limits().nesting).Import())));
  CheckError(kOverLimit, {"the limit nesting is 64"}, [&] { nested(Limits().nesting + 1).Import(); });
}

TEST_CASE("initializers are not inputs, and unused ones are not even read") {
  const Model model = WithInput()
                          .Input("w", Ints{2})
                          .Initializer("w", FloatTensor({2}, {1, 2}))
                          .Initializer("unused", RawTensor(kString, {5}, {}))
                          .Node("Add", {"x", "w"}, {"y"})
                          .Output("y")
                          .Import();
  CHECK(NamesOf(model.Inputs()) == Names{"x"});
}

TEST_CASE("neither the names of sizes nor the declared outputs are trusted") {
  const Model model = WithInput({-1, -1, -7}).Node("Neg", {"x"}, {"y"}).Output("y", Ints{5}, kInt64).Import();
  const Graph& graph = ModelData::Of(model).graph;
  const Dims dims = *graph.values[graph.inputs[0]].type.dims;
  CHECK(dims[0] != dims[1]);
  CHECK(ToString(graph.values[graph.outputs[0]].type) == "f32[?,?,?]");
}

TEST_CASE("tensors are read from every field, at every alignment") {
  const Floats values = {1.5, -2, 3};
  for (const char* name : {"a", "ab", "abc", "abcd"}) {
    CHECK(ConstantOutput<float>(Giving(FloatTensor({3}, values), name).Import()) == values);
  }
  CHECK(ConstantOutput<float>(Giving(TypedFloatTensor({3}, values, true)).Import()) == values);
  CHECK(ConstantOutput<float>(Giving(TypedFloatTensor({3}, values, false)).Import()) == values);
  CHECK(ConstantOutput<float>(Giving(TypedFloatTensor({0}, {}, true)).Import()).empty());
  CHECK(ConstantOutput<int64_t>(Giving(IntTensor({2}, {INT64_MIN, 7})).Import()) == Ints{INT64_MIN, 7});
  CHECK(ConstantOutput<int8_t>(Giving(IntTensor({2}, {-3, 4}, kInt8)).Import()) ==
        std::vector<int8_t>{-3, 4});
  CHECK(ConstantOutput<uint16_t>(Giving(IntTensor({}, {0xbc00}, kFloat16)).Import()).at(0) == 0xbc00);
  CHECK(ConstantOutput<uint8_t>(Giving(IntTensor({2}, {0, 255}, kBool)).Import()) ==
        std::vector<uint8_t>{0, 1});

  CheckError(kMalformedModel, {R"(initializer "w")", "f32[4] needs 16 bytes", "12"},
             [&] { Giving(FloatTensor({4}, values)).Import(); });
  CheckError(kMalformedModel, {"needs"}, [] { Giving(IntTensor({int64_t{1} << 50}, {1})).Import(); });
  CheckError(kMalformedModel, {"negative"}, [] { Giving(IntTensor({-1}, {1})).Import(); });
}

TEST_CASE("external data is read from the model's folder and nowhere else") {
  const TemporaryFolder folder;
  const Floats values = {1, 2, 3};
  const std::string data(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  const std::filesystem::path outside = folder.Put("outside.bin", data);
  folder.Put("model/data/weights.bin", "x" + data);
  const auto read = [&](const Entries& entries) {
    return Model::Read(folder.Put("model/model.onnx", Giving(ExternalTensor({3}, entries)).File()));
  };
  const Entries good = {{"location", "data/weights.bin"}, {"offset", "1"}, {"length", "12"}};
  CHECK(ConstantOutput<float>(read(good)) == values);

  const std::string file = Giving(ExternalTensor({3}, good)).File();
  CHECK(ConstantOutput<float>(ReadBytes(file, folder / "model/")) == values);
  CheckError(kFileAccess, {"data/weights.bin", "no folder"}, [&] { ReadBytes(file); });

  CheckError(kFileAccess, {"model.onnx", R"(initializer "w")", "gone.bin"}, [&] {
    read({{"location", "gone.bin"}});
  });
  CheckError(kFileAccess, {"a directory"}, [&] { read({{"location", "data"}}); });
  CheckError(kMalformedModel, {"only 13"}, [&] { read({good[0], {"offset", "2"}}); });
  CheckError(kMalformedModel, {"only 13"}, [&] { read({good[0], {"offset", "18446744073709551612"}}); });
  CheckError(kMalformedModel, {R"("-1")"}, [&] { read({good[0], {"offset", "-1"}}); });
  CheckError(kMalformedModel, {"length 8"}, [&] { read({good[0], {"length", "8"}}); });
  for (const std::string& location : Names{outside, "../outside.bin", "data/../../outside.bin", ""}) {
    CheckError(kMalformedModel, {"not inside the model's folder"}, [&] { read({{"location", location}}); });
  }
  std::filesystem::create_symlink(outside, folder / "model/link.bin");
  CheckError(kMalformedModel, {"leads out"}, [&] { read({{"location", "link.bin"}}); });
}

TEST_CASE("external data is found in a Hugging Face cache") {
  const TemporaryFolder folder;
  folder.Put("blobs/aa", Giving(ExternalTensor({1}, {{"location", "model.onnx_data"}})).File());
  folder.Put("blobs/bb", std::string("\0\0\x80\x3f", 4));
  const std::filesystem::path snapshot = folder / "snapshots/0123/onnx";
  std::filesystem::create_directories(snapshot);
  std::filesystem::create_symlink("../../../blobs/aa", snapshot / "model.onnx");
  std::filesystem::create_symlink("../../../blobs/bb", snapshot / "model.onnx_data");
  CHECK(ConstantOutput<float>(Model::Read(snapshot / "model.onnx")) == Floats{1});
}

TEST_CASE("external data is found among the blobs that a Hugging Face cache shares, and no further") {
  const TemporaryFolder folder;
  const std::string model = "hub/models--a--b/snapshots/0123/model.onnx";
  folder.Put(model, Giving(ExternalTensor({1}, {{"location", "data"}})).File());
  std::filesystem::create_directories(folder / "hub/models--a--b/blobs");
  std::filesystem::create_symlink("../../blobs/bb", folder / "hub/models--a--b/snapshots/0123/data");
  const auto read_through = [&](const std::string& blob) {
    folder.Put(blob, std::string("\0\0\x80\x3f", 4));
    std::filesystem::remove(folder / "hub/models--a--b/blobs/bb");
    std::filesystem::create_symlink(folder / blob, folder / "hub/models--a--b/blobs/bb");
    return Model::Read(folder / model);
  };
  CHECK(ConstantOutput<float>(read_through("hub/blobs/22/2222")) == Floats{1});
  for (const char* outside : {"hub/token", "blobs/2222", "hub/models--c--d/blobs/bb"}) {
    CheckError(kMalformedModel, {"leads out"}, [&] { read_through(outside); });
  }
}

}  // namespace
}  // namespace plait::test::onnx
