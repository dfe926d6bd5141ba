#include "faults/model_files.hpp"

#include "formats/onnx_writer.hpp"
#include "tflite_generated.h"

namespace plait::test {
namespace {

/// It is symmetric, since TFLite stores the transpose.
constexpr std::array<float, 16> kWeights = {1, 2, 0, -1, 2, 3, 1, 1, 0, 1, -4, 2, -1, 1, 2, 5};

std::string WeightBytes() {
  return {reinterpret_cast<const char*>(kWeights.data()), sizeof(kWeights)};
}

std::string OnnxFile(const onnx::TensorProto& weights) {
  return onnx::GraphProto()
      .Input("x", Ints{-1, 4})
      .Initializer("w", weights)
      .Node("Gemm", {"x", "w"}, {"product"}, {{"transB", 1}})
      .Node("Relu", {"product"}, {"y"})
      .Output("y")
      .File(18, {{"purpose", "a text that is too long for a string to hold within itself"}});
}

std::string TfliteFile() {
  namespace schema = tflite::schema;
  flatbuffers::FlatBufferBuilder b;
  const std::string bytes = WeightBytes();
  const std::vector<uint8_t> weights(bytes.begin(), bytes.end());
  const std::vector<int32_t> row = {1, 4};
  const std::vector<int32_t> square = {4, 4};
  const std::vector<int32_t> x = {0};
  const std::vector<int32_t> operands = {0, 1, -1};
  const std::vector<int32_t> y = {2};
  const std::vector buffers = {schema::CreateBufferDirect(b), schema::CreateBufferDirect(b, &weights)};
  const std::vector tensors = {schema::CreateTensorDirect(b, &row, {}, 0, "x"),
                               schema::CreateTensorDirect(b, &square, {}, 1, "w"),
                               schema::CreateTensorDirect(b, &row, {}, 0, "y")};
  const auto options = schema::CreateFullyConnectedOptions(b, schema::Activation::RELU).Union();
  const std::vector nodes = {
      schema::CreateOperatorDirect(b, 0, &operands, &y, schema::Options::FullyConnectedOptions, options)};
  const std::vector codes = {
      schema::CreateOperatorCodeDirect(b, static_cast<int8_t>(schema::Builtin::FULLY_CONNECTED))};
  const std::vector subgraphs = {schema::CreateSubgraphDirect(b, &tensors, &x, &y, &nodes)};
  schema::FinishModelBuffer(b, schema::CreateModelDirect(b, 3, &codes, &subgraphs, nullptr, &buffers));
  return {reinterpret_cast<const char*>(b.GetBufferPointer()), b.GetSize()};
}

}  // namespace

std::filesystem::path WriteModel(const TemporaryFolder& folder, const std::string& name) {
  if (name == "external.onnx") {
    const std::string location = "the weights of the model.bin";
    folder.Put(location, WeightBytes());
    return folder.Put(name, OnnxFile(onnx::ExternalTensor({4, 4}, {{"location", location}})));
  }
  if (name.ends_with(".tflite")) {
    return folder.Put(name, TfliteFile());
  }
  const std::string file = OnnxFile(onnx::FloatTensor({4, 4}, {kWeights.begin(), kWeights.end()}));
  return folder.Put(name, name.ends_with(".plait") ? Serialize(ReadBytes(file)) : file);
}

Tensors ModelInputs() {
  return Inputs(FloatTensor({1, 4}, {1, 2, 3, 4}));
}

Tensors ModelOutputs() {
  return Inputs(FloatTensor({1, 4}, {1, 15, 0, 27}));
}

}  // namespace plait::test
