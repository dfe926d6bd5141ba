/// ONNX's element types and tensors, as plait's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>

#include <plait/sparse.hpp>

#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "formats/onnx/operand.hpp"
#include "formats/onnx/proto.hpp"

namespace plait::onnx {

/// From a TensorProto.DataType.
DataType ElementTypeOf(int64_t code);
OperandType DeclaredType(const ValueInfoProto& value);

/// Where the elements of a model's tensors are.
struct TensorSource {
  const FilePieces& file;
  std::filesystem::path data_folder;  ///< Empty if the model may have no external data.
  ByteSource allocate;
  /// Of each external tensor that has been read, by its place in `file`.
  std::map<size_t, Digest> external_digests;
};

/// A digest of the file and of the external tensors that have been read, in the file's order.
Digest IdentityOf(const TensorSource& source);

Value AddConstant(GraphBuilder& builder, const TensorProto& tensor, TensorSource& source);

/// Whether it is a sparse matrix of numbers whose dense form would be both large and nearly empty.
bool IsHugeMatrix(const TensorProto& tensor);
/// Such a matrix, or its transpose, as CSR. It is COO if nearly all its rows are empty.
SparseMatrix ReadHugeMatrix(const TensorProto& tensor, bool is_transposed, TensorSource& source);

}  // namespace plait::onnx
