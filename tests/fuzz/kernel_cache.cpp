/// A file of the kernel cache is read, with the PTX, cubin or fatbin in it.
#include <array>
#include <cstring>

#include "backends/cuda/toolchain/image.hpp"
#include "formats/files.hpp"
#include "fuzz/target.hpp"

namespace plait::fuzz {
namespace {

constexpr size_t kSizeOffset = 8;
constexpr size_t kDigestOffset = 48;
constexpr size_t kHeaderBytes = 64;

std::filesystem::path Scratch() {
  static const test::TemporaryFolder folder;
  return folder / "image";
}

void OfferSeeds() {
  const cuda::Toolchain toolchain;
  const cuda::Source source{
      {"one.cu", R"(__device__ int count; extern "C" __global__ void One() { ++count; })"}};
  constexpr cuda::Capability kCapability{8, 0};
  const std::array parts = {toolchain.Compile(source, kCapability),
                            toolchain.CompileToCubin(source, kCapability)};
  int number = 0;
  for (const cuda::SharedImage& image :
       {parts[0], parts[1], toolchain.CompileToCubin(source, kCapability, {.relocatable = true}),
        toolchain.BundleFatbin(parts)}) {
    cuda::SaveImage(Scratch(), *image);
    OfferSeed(std::to_string(number++), test::ContentOf(Scratch()));
  }
}

}  // namespace
}  // namespace plait::fuzz

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  plait::fuzz::OfferSeeds();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace plait;
  using namespace plait::fuzz;
  std::string file = TextOf(data, size);
  if (size >= kHeaderBytes) {
    const uint64_t image_size = size - kHeaderBytes;
    std::memcpy(&file[kSizeOffset], &image_size, sizeof(image_size));
  }
  Seal(file, kDigestOffset);
  std::ofstream(Scratch(), std::ios::binary) << file;
  Succeeds([&] {
    const cuda::SharedImage image = cuda::LoadImage(Scratch());
    if (image->kind == cuda::Image::Kind::kRelocatable) {
      cuda::CheckDefinedOnce(std::array{image, image});
    }
  });
  Succeeds([&] { cuda::CheckCodeObject(std::string_view(file).substr(std::min(size, kHeaderBytes))); });
  return 0;
}
