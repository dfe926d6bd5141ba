/// Stands in for this folder in a build without it.
#include "core/fail.hpp"
#include "formats/import.hpp"

namespace plait::onnx {

std::vector<Cut> CutsOf(const StoredFile& /*file*/) {
  return {};
}

Model Import(const std::string& /*name*/, const FilePieces& /*file*/, const ReadSettings& /*settings*/) {
  Fail(ErrorCode::kUnsupported,
       "this is an ONNX file, and plait was built without that importer; convert it to a .plait file");
}

bool LooksLikeModel(std::string_view file) {
  constexpr char kTagOfIrVersion = 8;
  return file.starts_with(kTagOfIrVersion);
}

}  // namespace plait::onnx
