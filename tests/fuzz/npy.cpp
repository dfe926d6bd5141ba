#include "files/npy.hpp"

#include <optional>

#include "runner_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace plait::runner;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  std::optional<plait::Tensor> tensor;
  AllowBadInput([&] { tensor = DecodeNpy(bytes, "x"); });
  if (!tensor) {
    return 0;
  }
  RequireSound(*tensor);
  Require(tensor->Bytes() < size);
  const std::string written = EncodeNpy(tensor->View());
  Require(EncodeNpy(DecodeNpy(written, "x").View()) == written);
  DecodeAsDenseInput(bytes);
  DecodeAsSparseInput(bytes);
  return 0;
}
