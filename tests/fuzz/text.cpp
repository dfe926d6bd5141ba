/// Text tensors and labels.
#include "files/labels.hpp"
#include "files/picture.hpp"
#include "runner_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace plait::runner;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // Their decoder is not ours.
  if (IsPicture(bytes)) {
    return 0;
  }
  DecodeAsDenseInput(bytes);
  std::vector<std::string> lines;
  AllowBadInput([&] { lines = DecodeLabelLines(bytes); });
  for (const size_t classes : {size_t{2}, size_t{3}, lines.size()}) {
    AllowBadInput([&] {
      const auto labels = LabelsFor(lines, classes, IgnoreNote);
      Require(labels ? labels->size() == classes : classes != lines.size() || lines.empty());
    });
  }
  return 0;
}
