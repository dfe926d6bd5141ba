/// The PTX kernels of an application's operators.
#include <plait/custom_operator.hpp>

#include "backends/cuda/workload.hpp"
#include "core/fail.hpp"

namespace plait::cuda {
namespace {

class Custom final : public Workload {
 public:
  Custom(const Offer& offer, const PtxKernel& kernel)
      : Workload("custom"), kernel_(offer.target.Build(kernel)), launch_(kernel.launch) {}

 private:
  void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& /*data*/,
               Stream& stream) const override {
    const PtxLaunch launch = launch_(tensors);
    if (launch.blocks < 1) {
      Fail(ErrorCode::kInternal, "its launch has {} blocks", launch.blocks);
    }
    stream.LaunchKernel(kernel_, launch.blocks, launch.parameters.data(), launch.parameters.size());
  }

  LoadedKernel kernel_;
  decltype(PtxKernel::launch) launch_;
};

}  // namespace

std::unique_ptr<IWorkload> CreateCustom(const Offer& offer) {
  constexpr int kMostThreads = 1024;
  const auto& choose = offer.node.custom->cuda;
  const std::optional<PtxKernel> kernel = choose ? choose(offer.node) : std::nullopt;
  if (kernel && (!kernel->launch || kernel->threads < 1 || kernel->threads > kMostThreads)) {
    Fail(ErrorCode::kInvalidArgument, "its PTX kernel needs a launch, and from 1 to {} threads",
         kMostThreads);
  }
  return kernel ? std::make_unique<Custom>(offer, *kernel) : nullptr;
}

}  // namespace plait::cuda
