/// ONNX's element types and tensors, as plait's.
#pragma once

#include <cstdint>
#include <filesystem>

#include <plait/graph_builder.hpp>

#include "core/bytes.hpp"
#include "formats/onnx/operand.hpp"
#include "formats/onnx/proto.hpp"

namespace plait::onnx {

/// From a TensorProto.DataType.
DataType ElementTypeOf(int64_t code);
OperandType DeclaredType(const ValueInfoProto& value);

/// Where the elements of a model's tensors are.
struct TensorSource {
  SharedBytes file;
  std::filesystem::path data_folder;  ///< Empty if the model may have no external data.
};

Value AddConstant(GraphBuilder& builder, const TensorProto& tensor, const TensorSource& source);

}  // namespace plait::onnx
