#include "files/exif.hpp"

#include <cstdint>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const size_t orientation = plait::runner::OrientationOf({reinterpret_cast<const char*>(data), size});
  if (orientation < 1 || orientation > 8) {
    std::abort();
  }
  return 0;
}
