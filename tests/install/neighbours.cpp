/// For neighbours.py: a library that uses both libprotobuf and plait.
#include <google/protobuf/wrappers.pb.h>

#include <plait/runtime.hpp>

/// The model goes through a protobuf message on its way to plait.
extern "C" void Classify(const char* model, size_t size, const float* pixels, float* scores) {
  google::protobuf::BytesValue message;
  message.set_value(model, size);
  google::protobuf::BytesValue parsed;
  parsed.ParseFromString(message.SerializeAsString());

  const auto runtime = plait::IRuntime::Create();
  const std::span results(scores, 10);
  const std::array inputs = {plait::TensorView::Of("image", {1, 1, 8, 8}, std::span(pixels, 64))};
  std::array outputs = {plait::OutputBuffer::Of("probabilities", results)};
  runtime->Execute(runtime->LoadNetwork(std::as_bytes(std::span(parsed.value()))), inputs, outputs);
}
