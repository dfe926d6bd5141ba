/// A model is loaded with the input as its cache of weights, and run.
#include "core/digest.hpp"
#include "formats/files.hpp"
#include "fuzz/exercise.hpp"
#include "fuzz/target.hpp"
#include "support/network.hpp"

namespace plait::fuzz {
namespace {

using namespace test;

class Subject {
 public:
  Subject() {
    GraphBuilder b;
    const Value hidden = b.Op("Conv", {b.Input("x", kF32, {1, 3, 3, 2}), RandomWeights(b, {3, 2, 2, 2})});
    b.Output("y", b.Op("MatMul", {b.Op("Mul", {hidden, b.Op("Exp", {hidden})}), RandomWeights(b, {3, 2})}));
    b.Build().Write(folder_ / "model.plait");
    expected_ = LoadAndRun();
    cache_ = *std::filesystem::directory_iterator(folder_ / "cache");
    genuine_ = ContentOf(cache_);
    OfferSeed("genuine", genuine_);
  }

  /// Damage must change no result. A forgery, whose key and digest fit, may hold other weights.
  void Try(std::string file, bool is_forged) const {
    if (is_forged && file.size() >= 2 * sizeof(Digest)) {
      file.replace(sizeof(Digest), sizeof(Digest), genuine_, sizeof(Digest), sizeof(Digest));
      Seal(file, 0);
    }
    std::ofstream(cache_, std::ios::binary) << file;
    if (const Tensors outputs = LoadAndRun(); !is_forged && !SameBits(outputs, expected_)) {
      Report("a damaged cache has changed the result");
    }
  }

 private:
  Tensors LoadAndRun() const {
    const auto runtime = IRuntime::Create({.cache_folder = folder_ / "cache", .allocator = HeapAllocator()});
    const NetworkId id = runtime->LoadNetwork(folder_ / "model.plait", {.cache_weights = true});
    return runtime->Execute(*runtime->CreateWorkingMemHandle(id),
                            ViewsOf(Inputs(RandomTensor({1, 3, 3, 2}))));
  }

  TemporaryFolder folder_;
  std::filesystem::path cache_;
  std::string genuine_;
  Tensors expected_;
};

const Subject& TheSubject() {
  static const Subject subject;
  return subject;
}

}  // namespace
}  // namespace plait::fuzz

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  plait::fuzz::TheSubject();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plait::fuzz::TheSubject().Try(plait::fuzz::TextOf(data, size), /*is_forged=*/size % 8 != 1);
  return 0;
}
