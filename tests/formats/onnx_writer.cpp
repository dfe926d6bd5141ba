#include "formats/onnx_writer.hpp"

#include <protozero/pbf_writer.hpp>

namespace plait::test::onnx {
namespace {

// The bare numbers are the field numbers of onnx.proto.
using Writer = protozero::pbf_writer;

TensorProto Describe(Element element, const Ints& dims) {
  TensorProto tensor;
  Writer writer(tensor.bytes);
  for (const int64_t size : dims) {
    writer.add_int64(1, size);
  }
  writer.add_int32(2, element);
  return tensor;
}

std::string StartAttribute(const char* name, int type) {
  std::string bytes;
  Writer(bytes).add_string(1, name);
  Writer(bytes).add_int32(20, type);
  return bytes;
}

std::string Wrap(uint32_t field, const std::string& content) {
  std::string bytes;
  Writer(bytes).add_bytes(field, content);
  return bytes;
}

std::string Number(uint32_t field, int64_t value) {
  std::string bytes;
  Writer(bytes).add_int64(field, value);
  return bytes;
}

std::string WrapEach(uint32_t field, const Names& items) {
  std::string bytes;
  for (const std::string& item : items) {
    bytes += Wrap(field, item);
  }
  return bytes;
}

std::string WrapEntries(uint32_t field, const Entries& entries) {
  std::string bytes;
  for (const auto& [key, value] : entries) {
    bytes += Wrap(field, Wrap(1, key) + Wrap(2, value));
  }
  return bytes;
}

std::string ValueInfo(const std::string& name, const std::optional<Ints>& dims, Element element) {
  std::string shape;
  for (const int64_t size : dims.value_or(Ints())) {
    shape += Wrap(1, size == -1 ? Wrap(2, "n") : Number(1, size));
  }
  const std::string tensor = Number(1, element) + (dims ? Wrap(2, shape) : "");
  return Wrap(1, name) + (element != kUntyped ? Wrap(2, Wrap(1, tensor)) : "");
}

}  // namespace

TensorProto RawTensor(Element element, const Ints& dims, std::span<const std::byte> data) {
  return {Describe(element, dims).bytes + Wrap(9, {reinterpret_cast<const char*>(data.data()), data.size()})};
}

TensorProto FloatTensor(const Ints& dims, const Floats& values) {
  return RawTensor(kFloat, dims, std::as_bytes(std::span(values)));
}

TensorProto TypedFloatTensor(const Ints& dims, const Floats& values, bool packed) {
  TensorProto tensor = Describe(kFloat, dims);
  if (packed) {
    Writer(tensor.bytes).add_packed_float(4, values.begin(), values.end());
    return tensor;
  }
  for (const float value : values) {
    Writer(tensor.bytes).add_float(4, value);
  }
  return tensor;
}

TensorProto IntTensor(const Ints& dims, const Ints& values, Element element) {
  TensorProto tensor = Describe(element, dims);
  Writer(tensor.bytes).add_packed_int64(element == kInt64 ? 7 : 5, values.begin(), values.end());
  return tensor;
}

TensorProto ExternalTensor(const Ints& dims, const Entries& entries) {
  return {Describe(kFloat, dims).bytes + WrapEntries(13, entries) + Number(14, 1)};
}

Attribute::Attribute(const char* name, double value) : bytes(StartAttribute(name, 1)) {
  Writer(bytes).add_float(2, static_cast<float>(value));
}
Attribute::Attribute(const char* name, int value) : bytes(StartAttribute(name, 2) + Number(3, value)) {}
Attribute::Attribute(const char* name, const char* value) : bytes(StartAttribute(name, 3) + Wrap(4, value)) {}
Attribute::Attribute(const char* name, const TensorProto& value)
    : bytes(StartAttribute(name, 4) + Wrap(5, value.bytes)) {}
Attribute::Attribute(const char* name, const GraphProto& value)
    : bytes(StartAttribute(name, 5) + Wrap(6, value.Bytes())) {}
Attribute::Attribute(const char* name, const Floats& values) : bytes(StartAttribute(name, 6)) {
  Writer(bytes).add_packed_float(7, values.begin(), values.end());
}
Attribute::Attribute(const char* name, const Ints& values) : bytes(StartAttribute(name, 7)) {
  Writer(bytes).add_packed_int64(8, values.begin(), values.end());
}
Attribute::Attribute(const char* name, const Names& values)
    : bytes(StartAttribute(name, 8) + WrapEach(9, values)) {}

GraphProto& GraphProto::Input(const std::string& name, const std::optional<Ints>& dims, Element element) {
  bytes_ += Wrap(11, ValueInfo(name, dims, element));
  return *this;
}

GraphProto& GraphProto::Output(const std::string& name, const std::optional<Ints>& dims, Element element) {
  bytes_ += Wrap(12, ValueInfo(name, dims, element));
  return *this;
}

GraphProto& GraphProto::Initializer(const std::string& name, const TensorProto& tensor) {
  bytes_ += Wrap(5, Wrap(8, name) + tensor.bytes);
  return *this;
}

GraphProto& GraphProto::List(const std::string& name, const Ints& values) {
  return Initializer(name, IntTensor({std::ssize(values)}, values));
}

GraphProto& GraphProto::Node(const std::string& op, const Names& inputs, const Names& outputs,
                             const std::vector<Attribute>& attributes, const std::string& name) {
  std::string node = WrapEach(1, inputs) + WrapEach(2, outputs) + Wrap(3, name);
  const size_t colons = op.find("::");
  node += colons == std::string::npos ? Wrap(4, op)
                                      : Wrap(4, op.substr(colons + 2)) + Wrap(7, op.substr(0, colons));
  for (const Attribute& attribute : attributes) {
    node += Wrap(5, attribute.bytes);
  }
  bytes_ += Wrap(1, node);
  return *this;
}

std::string GraphProto::File(int64_t opset, const Entries& metadata) const {
  // Real files often import a domain that no node uses, and have names that a flatbuffer's identifier could
  // be.
  return Number(1, 8) + Wrap(2, "PLATFORM") + Wrap(7, bytes_) +
         Wrap(8, Wrap(1, "ai.onnx.ml") + Number(2, 2)) + Wrap(8, Number(2, opset)) +
         WrapEntries(14, metadata);
}

Model GraphProto::Import(int64_t opset) const {
  const std::string file = File(opset);
  return Model::Read(std::as_bytes(std::span(file)));
}

}  // namespace plait::test::onnx
