/// Writes ONNX files, valid or not, for the importer's tests.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <plait/model.hpp>

namespace plait::test::onnx {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;
using Entries = std::vector<std::pair<std::string, std::string>>;

/// TensorProto.DataType.
enum Element { kUntyped, kFloat, kUInt8, kInt8, kInt32 = 6, kInt64, kString, kBool, kFloat16, kInt4 = 22 };

/// An encoded TensorProto that has no name yet.
struct TensorProto {
  std::string bytes;
};

TensorProto RawTensor(Element element, const Ints& dims, std::span<const std::byte> data);
TensorProto FloatTensor(const Ints& dims, const Floats& values);
/// With its elements in float_data, packed or a field each.
TensorProto TypedFloatTensor(const Ints& dims, const Floats& values, bool packed);
/// With its elements in int64_data or int32_data.
TensorProto IntTensor(const Ints& dims, const Ints& values, Element element = kInt64);
TensorProto ExternalTensor(const Ints& dims, const Entries& entries);

class GraphProto;

/// An encoded AttributeProto.
struct Attribute {
  Attribute(const char* name, int value);
  Attribute(const char* name, double value);
  Attribute(const char* name, const char* value);
  Attribute(const char* name, const Ints& values);
  Attribute(const char* name, const Floats& values);
  Attribute(const char* name, const Names& values);
  Attribute(const char* name, const TensorProto& value);
  Attribute(const char* name, const GraphProto& value);

  std::string bytes;
};

class GraphProto {
 public:
  /// Each size of -1 is written as the name "n". Without `dims`, the rank is unknown.
  GraphProto& Input(const std::string& name, const std::optional<Ints>& dims, Element element = kFloat);
  GraphProto& Output(const std::string& name, const std::optional<Ints>& dims = {},
                     Element element = kUntyped);
  GraphProto& Initializer(const std::string& name, const TensorProto& tensor);
  /// An initializer of i64 with one axis.
  GraphProto& List(const std::string& name, const Ints& values);
  /// `op` may be "domain::Operator".
  GraphProto& Node(const std::string& op, const Names& inputs, const Names& outputs,
                   const std::vector<Attribute>& attributes = {}, const std::string& name = "");

  const std::string& Bytes() const { return bytes_; }
  /// The whole file.
  std::string File(int64_t opset = 18, const Entries& metadata = {}) const;
  Model Import(int64_t opset = 18) const;

 private:
  std::string bytes_;
};

}  // namespace plait::test::onnx
