#include "inputs/decode.hpp"

#include <algorithm>

#include "files/matrix_market.hpp"
#include "files/npy.hpp"
#include "files/onnx_tensor.hpp"
#include "files/picture.hpp"
#include "inputs/picture_input.hpp"
#include "tensors/elements.hpp"
#include "tensors/matrices.hpp"
#include "tensors/quantization.hpp"

namespace plait::runner {
namespace {

/// A change of width is safe to make. A change of kind is not: bytes where floats belong are usually pixels
/// that nobody has scaled. Floats for a quantised input are the reals that it stands for.
Tensor ToInputType(Tensor tensor, const TensorInfo& input, const Notify& notify) {
  const DataType type = input.type.element;
  if (tensor.Type() == type) {
    return tensor;
  }
  if (input.quantization && IsFloat(tensor.Type())) {
    return Quantize(ToDoubles(tensor.View()), tensor.GetShape(), input, notify);
  }
  if (IsFloat(tensor.Type()) != IsFloat(type)) {
    FailInput("the model takes {}, but the file holds {}; convert the array before saving it", ToString(type),
              ToString(tensor.Type()));
  }
  Tensor converted = CastExactly(tensor.View(), type);
  notify(fmt::format("converted from {} to {}", ToString(tensor.Type()), ToString(type)));
  return converted;
}

void CheckFileShape(const Slot& slot, const Shape& shape) {
  CheckShape(slot, shape);
  const size_t given = slot.shape ? slot.shape->Rank() : 0;
  if (slot.shape && (slot.matrix ? Shape(std::span(shape.begin(), given)) : shape) != *slot.shape) {
    FailInput("its shape is {}, but --shape says {}", ToString(shape), ToString(*slot.shape));
  }
}

Tensor DecodeArray(std::string_view bytes, const Slot& slot) {
  if (IsNpy(bytes) || IsOnnxTensor(bytes)) {
    return (IsNpy(bytes) ? DecodeNpy : DecodeOnnxTensor)(bytes, slot.info->name);
  }
  if (bytes.starts_with("PK")) {
    FailInput("it is a zip archive, such as .npz; save one {}",
              slot.matrix ? "matrix with scipy.io.mmwrite" : "array with numpy.save");
  }
  FailInput("{}", bytes.empty()                   ? "it is empty"
                  : bytes.starts_with("\x1f\x8b") ? "it is compressed with gzip; unpack it first"
                  : bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")
                      ? "it is UTF-16; save it as UTF-8"
                  : slot.matrix ? "it is no Matrix Market file, whose first line starts with %%MatrixMarket"
                                : "it is neither a .npy file, an ONNX tensor, a Matrix Market file nor a "
                                  "PNG, JPEG, BMP or GIF picture");
}

std::vector<Tensor> DecodeMatrix(std::string_view bytes, const Slot& slot, const Notify& notify) {
  const SparsePort& port = slot.matrix.value();
  const auto convert = [&](const auto& matrix) { return ToSparse(matrix.View(), port.Type().layout); };
  std::vector<Tensor> parts = PartsFor(
      port, IsMatrixMarket(bytes) ? std::visit(convert, DecodeMatrixMarket(bytes))
                                  : convert(ToInputType(DecodeArray(bytes, slot), *slot.info, notify)));
  CheckFileShape(slot, WholeShape(*slot.info, parts));
  return parts;
}

/// Numbers in a text have no type of their own, and a vector is written as a row or a column.
Tensor DecodeTextAsDense(std::string_view bytes, const Slot& slot, const Notify& notify) {
  const TensorInfo& input = *slot.info;
  std::variant<SparseMatrix, Tensor> file = DecodeMatrixMarket(bytes);
  const SparseMatrix* sparse = std::get_if<SparseMatrix>(&file);
  Shape shape = sparse != nullptr ? Shape{sparse->rows, sparse->columns} : std::get<Tensor>(file).GetShape();
  if (DeclaredShape(slot).value_or(slot.shape.value_or(shape)).Rank() == 1 &&
      std::ranges::count(shape, 1) > 0) {
    shape = {shape.Elements()};
  }
  CheckFileShape(slot, shape);
  const Tensor dense = sparse != nullptr ? ToDense(sparse->View()) : std::get<Tensor>(std::move(file));
  const TensorView view{input.name, dense.Type(), shape, dense.Data(), dense.Bytes()};
  return input.quantization && IsFloat(view.type) ? Quantize(ToDoubles(view), shape, input, notify)
                                                  : CastExactly(view, input.type.element);
}

Tensor DecodeDense(std::string_view bytes, const Slot& slot, const PictureOptions& options,
                   const std::map<std::string, std::string>& metadata, const Notify& notify) {
  const TensorInfo& input = *slot.info;
  if (IsPicture(bytes)) {
    const Shape shape = slot.shape ? *slot.shape : DeclaredShape(slot).value_or(Shape());
    return PictureInput(bytes, input, shape, options, metadata, notify);
  }
  if (IsMatrixMarket(bytes)) {
    return DecodeTextAsDense(bytes, slot, notify);
  }
  Tensor tensor = DecodeArray(bytes, slot);
  CheckFileShape(slot, tensor.GetShape());
  return ToInputType(std::move(tensor), input, notify);
}

}  // namespace

std::vector<Tensor> DecodeInput(std::string_view bytes, const Slot& slot, const PictureOptions& options,
                                const std::map<std::string, std::string>& metadata, const Notify& notify) {
  if (slot.matrix) {
    return DecodeMatrix(bytes, slot, notify);
  }
  std::vector<Tensor> tensors;
  tensors.push_back(DecodeDense(bytes, slot, options, metadata, notify));
  return tensors;
}

}  // namespace plait::runner
