#include "backends/cuda/backend.hpp"

#include "backends/cuda/context.hpp"
#include "backends/cuda/kernel_source.hpp"
#include "core/fail.hpp"

namespace plait::cuda {
namespace {

class Backend final : public IBackend, private ITarget {
 public:
  Backend(const Settings& settings, size_t number)
      : settings_(settings),
        device_(std::make_shared<Device>(number)),
        capability_(device_->Api().CapabilityOf(device_->Handle())),
        memory_(*device_),
        blas_(*device_, settings.toolchain.toolkit),
        cusparse_(*device_, settings.toolchain.toolkit),
        toolchain_(settings.toolchain) {
    // Every network needs it, so without it the backend counts as missing.
    cuda::CreateCopy(*this);
  }

  BackendId Id() const override { return device_->Info().backend; }
  std::string Description() const override { return device_->Info().description; }
  IMemorySpace* Memory() const override { return &memory_; }

  std::string Trouble() const override {
    try {
      device_->CheckAlive();
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }

  std::unique_ptr<IContext> CreateContext(std::optional<void*> stream) const override {
    return std::make_unique<Context>(device_, memory_, blas_, cusparse_, settings_.graphs,
                                     stream ? std::optional(static_cast<CUstream>(*stream)) : std::nullopt);
  }

  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const override {
    return cuda::CreateWorkload({node, context, *this});
  }
  std::unique_ptr<IWorkload> CreateCopy() const override { return cuda::CreateCopy(*this); }

 private:
  bool ReluKeepsNan(const ProductTypes& types) const override { return blas_.ReluKeepsNan(types); }
  const ISparseLibrary* SparseLibrary() const override { return cusparse_.TryLoad() ? &cusparse_ : nullptr; }

  /// For a GPU that is newer than NVRTC, the driver compiles the PTX.
  SharedImage Compile(const Source& source) const {
    try {
      return toolchain_.CompileToCubin(source, capability_);
    } catch (const Error& error) {
      if (error.Code() != ErrorCode::kUnsupported) {
        throw;
      }
      return toolchain_.Compile(source, kOldestCapability);
    }
  }

  LoadedKernel Build(const Recipe& recipe) const override {
    const Source source = SourceOf(recipe);
    const auto load = [&](const Image& image) {
      const CurrentContext current = device_->Enter();
      return LoadedKernel{kernels_.Get(image, EntryOf(recipe)), recipe.threads};
    };
    std::string not_precompiled = "no cache folder was given";
    if (!settings_.precompiled_folder.empty()) {
      try {
        return load(*LoadImage(settings_.precompiled_folder / PrecompiledName(source)));
      } catch (const Error& error) {
        not_precompiled = error.what();
      }
    }
    try {
      return load(*Compile(source));
    } catch (const Error& error) {
      if (error.Code() != ErrorCode::kUnsupported) {
        throw;
      }
      Fail(ErrorCode::kUnsupported, "kernel {} can be neither compiled ({}) nor found precompiled ({})",
           recipe.family, error.what(), not_precompiled);
    }
  }

  LoadedKernel Build(const PtxKernel& kernel) const override {
    const SharedImage cubin =
        toolchain_.Assemble({.capability = capability_, .bytes = kernel.ptx}, capability_);
    const CurrentContext current = device_->Enter();
    return {kernels_.Get(*cubin, kernel.entry), kernel.threads};
  }

  Settings settings_;
  std::shared_ptr<const Device> device_;
  Capability capability_;
  mutable DeviceMemory memory_;
  Blas blas_;
  Cusparse cusparse_;
  Toolchain toolchain_;
  mutable KernelCache kernels_;
};

}  // namespace

std::shared_ptr<const IBackend> OpenDevice(const Settings& settings, size_t number) {
  return std::make_shared<Backend>(settings, number);
}

}  // namespace plait::cuda
