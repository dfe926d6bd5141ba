#include <cstring>

#include "formats/native/container.hpp"
#include "fuzz/exercise.hpp"
#include "fuzz/target.hpp"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using plait::native::Header;
  std::string file = plait::fuzz::TextOf(data, size);
  if (size >= sizeof(Header)) {
    std::memcpy(&file[offsetof(Header, file_size)], &size, sizeof(size));
    plait::fuzz::Seal(file, offsetof(Header, digest));
  }
  plait::fuzz::Exercise(file);
  return 0;
}
