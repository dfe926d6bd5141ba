/// The importers. A build may leave either out, which then refuses its files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <plait/model.hpp>

#include "core/bytes.hpp"
#include "formats/file_pieces.hpp"

namespace plait {

struct ReadSettings : ReadOptions {
  ByteSource source = AllocateBytes;  ///< Of the memory for the file and the weights.
};

/// A signature that the model does not have. Unlike other errors of reading, it is the caller's fault.
class UnknownSignature : public Error {
 public:
  explicit UnknownSignature(const std::string& message) : Error(ErrorCode::kInvalidArgument, message) {}
};

// The model's constants may share `file`.

namespace onnx {
/// Around each large tensor of the main graph. There are none unless the file's outer fields are all sound.
std::vector<Cut> CutsOf(const StoredFile& file);
Model Import(const std::string& name, const FilePieces& file, const ReadSettings& settings);
/// ONNX has no signature, so this goes by the first fields. It holds for a model that is cut short, too.
bool LooksLikeModel(std::string_view file);
}  // namespace onnx

namespace tflite {
Model Import(const std::string& name, const SharedBytes& file, const ReadSettings& settings);
}  // namespace tflite

}  // namespace plait
