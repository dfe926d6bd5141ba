#include "files/onnx_tensor.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <plait/graph_builder.hpp>

#include "errors.hpp"
#include "tensors/elements.hpp"

namespace plait::runner {
namespace {

/// An ONNX model whose output is this tensor. The library's importer then reads it, in all its encodings.
std::string ModelAround(std::string_view tensor) {
  // Field numbers of onnx.proto.
  enum {
    kIrVersion = 1,
    kGraph = 7,
    kOpsetImport = 8,
    kVersion = 2,
    kNode = 1,
    kGraphOutput = 12,
    kName = 1
  };
  enum { kNodeOutput = 2, kOpType = 4, kAttribute = 5, kTensor = 5, kType = 20, kTensorType = 4 };
  std::string attribute;
  protozero::pbf_writer(attribute).add_string(kName, "value");
  protozero::pbf_writer(attribute).add_message(kTensor, tensor.data(), tensor.size());
  protozero::pbf_writer(attribute).add_enum(kType, kTensorType);
  std::string node;
  protozero::pbf_writer(node).add_string(kNodeOutput, "tensor");
  protozero::pbf_writer(node).add_string(kOpType, "Constant");
  protozero::pbf_writer(node).add_message(kAttribute, attribute);
  std::string output;
  protozero::pbf_writer(output).add_string(kName, "tensor");
  std::string graph;
  protozero::pbf_writer(graph).add_message(kNode, node);
  protozero::pbf_writer(graph).add_message(kGraphOutput, output);
  std::string opset;
  protozero::pbf_writer(opset).add_int64(kVersion, 21);
  std::string model;
  protozero::pbf_writer(model).add_int64(kIrVersion, 10);
  protozero::pbf_writer(model).add_message(kGraph, graph);
  protozero::pbf_writer(model).add_message(kOpsetImport, opset);
  return model;
}

Model ReadModel(const std::string& bytes) {
  try {
    return Model::Read(std::as_bytes(std::span(bytes)));
  } catch (const Error& error) {
    // The model and its node are no business of the user's.
    const std::string_view message = error.what();
    const size_t node = message.find("): ");
    FailInput("as an ONNX tensor: {}",
              message.substr(node != std::string_view::npos ? node + 3 : message.find(": ") + 2));
  }
}

}  // namespace

bool IsOnnxTensor(std::string_view bytes) {
  enum { kDims = 1, kDataType };
  try {
    protozero::pbf_reader fields(bytes.data(), bytes.size());
    while (fields.next() && fields.tag() == kDims) {
      fields.skip();
    }
    return fields.tag() == kDataType && fields.wire_type() == protozero::pbf_wire_type::varint;
  } catch (const protozero::exception&) {
    return false;
  }
}

Tensor DecodeOnnxTensor(std::string_view bytes, std::string_view name) {
  GraphBuilder builder;
  TensorView view = builder.ConstantOf(builder.Inline(ReadModel(ModelAround(bytes)), {}).front()).value();
  view.name = name;
  return CopyOf(view);
}

}  // namespace plait::runner
