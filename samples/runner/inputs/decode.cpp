#include "inputs/decode.hpp"

#include <algorithm>

#include "files/matrix_market.hpp"
#include "files/npy.hpp"
#include "files/onnx_tensor.hpp"
#include "files/picture.hpp"
#include "files/text_tensor.hpp"
#include "inputs/picture_input.hpp"
#include "tensors/elements.hpp"
#include "tensors/matrices.hpp"
#include "tensors/quantization.hpp"
#include "text/format.hpp"
#include "text/lines.hpp"

namespace plait::runner {
namespace {

using namespace std::string_view_literals;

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
  notify(Format("converted from {} to {}", ToString(tensor.Type()), ToString(type)));
  return converted;
}

void CheckFileShape(const Slot& slot, const Shape& shape) {
  CheckShape(slot, shape);
  const size_t given = slot.shape ? slot.shape->Rank() : 0;
  if (slot.shape && (slot.matrix ? Shape(std::span(shape.begin(), given)) : shape) != *slot.shape) {
    FailInput("its shape is {}, but --shape says {}", ToString(shape), ToString(*slot.shape));
  }
}

/// With kDynamic for what neither --shape nor the model says.
std::optional<Shape> WantedShape(const Slot& slot) {
  return slot.shape ? slot.shape : DeclaredShape(slot);
}

/// A file need not list zeros, so a few bytes can claim a matrix of any size. One that the file's length does
/// not back must be the size that the model or the user asks for.
void CheckBacked(const Slot& slot, const Shape& shape, int64_t elements, size_t file_bytes) {
  constexpr int64_t kFreeElements = 1 << 20;
  constexpr int64_t kElementsForByte = 1 << 10;
  const Shape wanted = WantedShape(slot).value_or(Shape());
  const bool is_asked_for =
      wanted.Rank() >= shape.Rank() && std::equal(shape.begin(), shape.end(), wanted.begin());
  if (!is_asked_for && (elements - kFreeElements) / kElementsForByte > static_cast<int64_t>(file_bytes)) {
    FailInput(
        "it has {} bytes, and its shape {} would take {} elements; if that is meant, give it with --shape",
        file_bytes, ToString(shape), elements);
  }
}

bool IsArray(std::string_view bytes) {
  return IsNpy(bytes) || IsOnnxTensor(bytes);
}

Tensor DecodeArray(std::string_view bytes, const Slot& slot) {
  return IsNpy(bytes) ? DecodeNpy(bytes, slot.info->name) : DecodeOnnxTensor(bytes, slot.info->name);
}

/// PBM, PGM or PPM. Some are plain text, whose sizes would pass for the first numbers under a title.
bool IsNetpbm(std::string_view bytes) {
  constexpr std::string_view kEnds = "# \t\r\n";
  const auto take_word = [&] {
    while (!bytes.empty() && kEnds.find(bytes[0]) != std::string_view::npos) {
      bytes[0] == '#' ? static_cast<void>(TakeLine(bytes)) : bytes.remove_prefix(1);
    }
    const std::string_view word = bytes.substr(0, bytes.find_first_of(kEnds));
    bytes.remove_prefix(word.size());
    return word;
  };
  const auto is_size = [](std::string_view word) {
    return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
  };
  const std::string_view mark = bytes.starts_with('P') ? take_word() : "";
  return mark.size() == 2 && mark[1] >= '1' && mark[1] <= '6' && is_size(take_word()) && is_size(take_word());
}

/// For a file that is none of the binary kinds that can be read. It names those that people may try.
std::string TextOf(std::string_view bytes, const Slot& slot) {
  const auto has = [&](size_t offset, std::string_view mark) {
    return bytes.size() > offset && bytes.substr(offset).starts_with(mark);
  };
  if (has(0, "PK\x03\x04")) {
    FailInput("it is a zip archive, such as .npz, .pt or .xlsx; save one {}",
              slot.matrix ? "matrix with scipy.io.mmwrite" : "array with numpy.save, or a sheet as CSV");
  }
  if (has(0, "\x1f\x8b")) {
    FailInput("it is compressed with gzip; unpack it first");
  }
  if ((has(0, "RIFF") && has(8, "WEBP")) || has(0, "II*\0"sv) || has(0, "MM\0*"sv) || has(4, "ftyp")) {
    FailInput("it is WebP, TIFF, HEIF, AVIF or a video; save the picture as PNG or JPEG");
  }
  if (IsNetpbm(bytes)) {
    FailInput("it starts as a PBM, PGM or PPM picture does; save a picture as PNG, or put # before a title");
  }
  return Within(slot.matrix ? "it is no .npy file or ONNX tensor"
                            : "it is no .npy file, ONNX tensor, PNG, JPEG, BMP or GIF",
                [&] { return DecodeText(bytes); });
}

/// What a layout stores even for a matrix with no entries.
int64_t ElementsWhenEmpty(SparseFormat format, const Shape& shape) {
  switch (format) {
    case SparseFormat::kCoo:
      return 0;
    case SparseFormat::kCsc:
      return shape[1];
    case SparseFormat::kTwoOfFour:
      return std::max(shape.Elements(), shape[0]);
    default:
      return shape[0];
  }
}

using Matrix = std::variant<SparseMatrix, Tensor>;

Shape ShapeOf(const Matrix& matrix) {
  const SparseMatrix* sparse = std::get_if<SparseMatrix>(&matrix);
  return sparse != nullptr ? Shape{sparse->rows, sparse->columns} : std::get<Tensor>(matrix).GetShape();
}

Matrix ReadMatrix(std::string_view bytes, const Slot& slot, const Notify& notify) {
  if (IsArray(bytes)) {
    return ToInputType(DecodeArray(bytes, slot), *slot.info, notify);
  }
  // Rows of three numbers might be a matrix or a list of its entries.
  const std::string text = TextOf(bytes, slot);
  if (!IsMatrixMarket(text)) {
    FailInput("it is no Matrix Market file, whose first line starts with %%MatrixMarket");
  }
  return DecodeMatrixMarket(text);
}

std::vector<Tensor> DecodeSparse(std::string_view bytes, const Slot& slot, const Notify& notify) {
  const SparsePort& port = slot.matrix.value();
  const SparseLayout& layout = port.Type().layout;
  const Matrix matrix = ReadMatrix(bytes, slot, notify);
  const Shape shape = ShapeOf(matrix);
  if (shape.Rank() != 2) {
    FailInput("the model takes a matrix, not the shape {}", ToString(shape));
  }
  CheckBacked(slot, shape, ElementsWhenEmpty(layout.format, shape), bytes.size());
  std::vector<Tensor> parts =
      PartsFor(port, std::visit([&](const auto& from) { return ToSparse(from.View(), layout); }, matrix));
  CheckFileShape(slot, WholeShape(*slot.info, parts));
  return parts;
}

/// Numbers in a text have no type of their own.
Tensor NumbersToInputType(const Tensor& numbers, const Shape& shape, const TensorInfo& input,
                          const Notify& notify) {
  const TensorView view{input.name, numbers.Type(), shape, numbers.Data(), numbers.Bytes()};
  if (input.quantization && IsFloat(view.type)) {
    return Quantize(ToDoubles(view), shape, input, notify);
  }
  if (input.quantization) {
    notify("its integers were taken as quantised already; write 2.0 for the real 2");
  }
  return CastExactly(view, input.type.element);
}

/// A vector is written as a row or a column.
Tensor DecodeMatrixAsDense(std::string_view text, const Slot& slot, const Notify& notify) {
  Matrix matrix = DecodeMatrixMarket(text);
  Shape shape = ShapeOf(matrix);
  if (WantedShape(slot).value_or(shape).Rank() == 1 && std::ranges::count(shape, 1) > 0) {
    shape = {shape.Elements()};
  }
  CheckFileShape(slot, shape);
  CheckBacked(slot, shape, shape.Elements(), text.size());
  const SparseMatrix* sparse = std::get_if<SparseMatrix>(&matrix);
  const Tensor dense = sparse != nullptr ? ToDense(sparse->View()) : std::get<Tensor>(std::move(matrix));
  return NumbersToInputType(dense, shape, *slot.info, notify);
}

Tensor DecodeRows(std::string_view text, const Slot& slot, const Notify& notify) {
  const TensorInfo& input = *slot.info;
  const TextElements elements = input.quantization            ? TextElements::kAsWritten
                                : IsFloat(input.type.element) ? TextElements::kReals
                                                              : TextElements::kIntegers;
  const Tensor numbers = DecodeTextTensor(text, WantedShape(slot), elements, notify);
  return NumbersToInputType(numbers, numbers.GetShape(), input, notify);
}

Tensor DecodeDense(std::string_view bytes, const Slot& slot, const PictureOptions& options,
                   const std::map<std::string, std::string>& metadata, const Notify& notify) {
  const TensorInfo& input = *slot.info;
  if (IsPicture(bytes)) {
    return PictureInput(bytes, input, WantedShape(slot).value_or(Shape()), options, metadata, notify);
  }
  if (IsArray(bytes)) {
    Tensor tensor = DecodeArray(bytes, slot);
    CheckFileShape(slot, tensor.GetShape());
    return ToInputType(std::move(tensor), input, notify);
  }
  const std::string text = TextOf(bytes, slot);
  return IsMatrixMarket(text) ? DecodeMatrixAsDense(text, slot, notify) : DecodeRows(text, slot, notify);
}

}  // namespace

std::vector<Tensor> DecodeInput(std::string_view bytes, const Slot& slot, const PictureOptions& options,
                                const std::map<std::string, std::string>& metadata, const Notify& notify) {
  if (slot.matrix) {
    return DecodeSparse(bytes, slot, notify);
  }
  std::vector<Tensor> tensors;
  tensors.push_back(DecodeDense(bytes, slot, options, metadata, notify));
  return tensors;
}

}  // namespace plait::runner
