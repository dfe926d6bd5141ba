/// Stands in for this folder in a build without it.
#include "core/fail.hpp"
#include "formats/import.hpp"

namespace plait::tflite {

Model Import(const std::string& /*name*/, const SharedBytes& /*file*/, const ReadSettings& /*settings*/) {
  Fail(ErrorCode::kUnsupported,
       "this is a TFLite file, and plait was built without that importer; convert it to a .plait file");
}

}  // namespace plait::tflite
