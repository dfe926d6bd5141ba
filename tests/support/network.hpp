/// Short ways to build, load and run small networks.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <plait/graph_builder.hpp>
#include <plait/runtime.hpp>

namespace plait::test {

using Floats = std::vector<float>;
using Ints = std::vector<int64_t>;
using Tensors = std::vector<Tensor>;

inline constexpr DataType kF32 = DataType::kFloat32;
inline constexpr DataType kI64 = DataType::kInt64;
inline constexpr Dim kAny = Dim::Dynamic();

Tensor FloatTensor(const Shape& shape, const Floats& values);
Tensor IntTensor(const Shape& shape, const Ints& values);
Tensor BoolScalar(bool value);
/// Uniform in [-1, 1), and the same for the same seed.
Tensor RandomTensor(const Shape& shape, uint32_t seed = 1);
/// 0, 1, 2, ...
Tensor CountingTensor(const Shape& shape);
Value RandomWeights(GraphBuilder& builder, const Shape& shape, uint32_t seed = 7, float scale = 1);

Floats FloatsOf(const Tensor& tensor);
Ints IntsOf(const Tensor& tensor);
Ints SizesOf(const Tensor& tensor);
std::vector<TensorView> ViewsOf(const Tensors& tensors);
std::vector<OutputBuffer> BuffersOf(Tensors& tensors);
bool SameBits(const Tensors& a, const Tensors& b);
/// The largest difference, over the largest expected magnitude. Infinite if shapes or NaNs differ.
double Distance(const Tensors& actual, const Tensors& expected);

template <class... Rest>
Tensors Inputs(Rest... tensors) {
  Tensors all;
  (all.push_back(std::move(tensors)), ...);
  return all;
}

/// Fills working memory with NaNs and ends it at an unmapped page, and counts what is held.
class WatchfulAllocator final : public Allocator {
 public:
  void* Allocate(IMemorySpace& space, size_t bytes, MemoryUse use) noexcept override;
  void Free(IMemorySpace& space, void* address, size_t bytes, MemoryUse use) noexcept override;

  std::atomic<size_t> weight_bytes = 0;
  std::atomic<size_t> working_bytes = 0;
  std::atomic<size_t> requests = 0;
  std::atomic<size_t> refuse_from = SIZE_MAX;  ///< Requests from this count on are refused.
};

/// A runtime with one network and one handle.
struct Network {
  explicit Network(const Model& model, const LoadOptions& options = {}, RuntimeOptions runtime_options = {});

  Tensors Run(const Tensors& inputs, const RunOptions& options = {}) const;
  NetworkInfo Info() const { return runtime->GetNetworkInfo(id); }
  /// The workloads' operators, with spaces between.
  std::string Ops() const;

  std::shared_ptr<WatchfulAllocator> allocator = std::make_shared<WatchfulAllocator>();
  std::unique_ptr<IRuntime> runtime;
  NetworkId id;
  std::unique_ptr<IWorkingMemHandle> handle;
};

/// The reference backend with no passes.
LoadOptions Plainly();

/// A residual block and a classifier over [batch, 3, height, width], as the ONNX importer would give them.
Model SmallConvNet(int64_t channels = 16);
/// An attention layer and a feed-forward layer over [batch, length, 32].
Model SmallTransformer();

}  // namespace plait::test
