#include <mutex>
#include <set>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/kernel_source.hpp"
#include "backends/cuda/toolchain/image_file.hpp"
#include "core/fail.hpp"
#include "os/folder.hpp"

namespace plait::cuda {
namespace {

[[noreturn]] void RefuseToRun() {
  Fail(ErrorCode::kInvalidArgument,
       "with option cuda.precompile_for, networks are only loaded and nothing is run");
}

/// Weights go nowhere.
class NoMemory final : public IMemorySpace {
 public:
  std::string_view Name() const override { return "cuda"; }
  void* Allocate(size_t /*bytes*/, MemoryUse /*use*/) noexcept override {
    return reinterpret_cast<void*>(kAlignment);
  }
  void Free(void* /*address*/, size_t /*bytes*/, MemoryUse /*use*/) noexcept override {}
  size_t Alignment() const override { return kAlignment; }
  void Write(void* /*address*/, const void* /*host*/, size_t /*bytes*/) override {}
  void Read(void* /*host*/, const void* /*address*/, size_t /*bytes*/) override { RefuseToRun(); }
};

class Precompiler final : public IBackend, private ITarget, private ISparseLibrary {
 public:
  Precompiler(const Settings& settings, BackendId id)
      : settings_(settings), id_(std::move(id)), toolchain_({.toolkit = settings.toolchain.toolkit}) {}

  BackendId Id() const override { return id_; }
  IMemorySpace* Memory() const override { return &memory_; }
  std::unique_ptr<IContext> CreateContext(std::optional<void*> /*stream*/) const override { RefuseToRun(); }
  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const override {
    return cuda::CreateWorkload({node, context, *this});
  }
  std::unique_ptr<IWorkload> CreateCopy() const override { return cuda::CreateCopy(*this); }

 private:
  // Either answer needs the same kernels.
  bool ReluKeepsNan(const ProductTypes& /*types*/) const override { return false; }

  // The machine that runs the kernels may have both libraries.
  const ISparseLibrary* SparseLibrary() const override { return this; }
  bool HasStructuredProducts() const override { return true; }
  size_t WorkspaceFor(const SparseProduct& /*product*/) const override { return 0; }
  std::optional<size_t> WorkspaceFor(const StructuredProduct& /*product*/) const override { return 0; }

  /// A fatbin with code for each capability, and PTX of the newest, which the drivers of later GPUs compile.
  LoadedKernel Build(const Recipe& recipe) const override {
    const Source source = SourceOf(recipe);
    const std::filesystem::path file = settings_.precompiled_folder / PrecompiledName(source);
    const std::scoped_lock lock(mutex_);
    if (!written_.contains(file)) {
      std::vector<SharedImage> images;
      images.reserve(settings_.precompile_for.size() + 1);
      for (const Capability capability : settings_.precompile_for) {
        images.push_back(toolchain_.CompileToCubin(source, capability));
      }
      images.push_back(toolchain_.Compile(source, settings_.precompile_for.back()));
      // If this fails, writing the file does, and says why.
      os::MakeFolders(settings_.precompiled_folder);
      WriteImageFile(file, {}, *toolchain_.BundleFatbin(images), os::AtLink::kLink);
      written_.insert(file);
    }
    return {};
  }

  /// Where it runs, the driver can assemble it.
  LoadedKernel Build(const PtxKernel& /*kernel*/) const override { return {}; }

  Settings settings_;
  BackendId id_;
  Toolchain toolchain_;
  mutable NoMemory memory_;
  mutable std::mutex mutex_;
  mutable std::set<std::filesystem::path> written_;
};

}  // namespace

std::shared_ptr<const IBackend> CreatePrecompiler(const Settings& settings, const BackendId& id) {
  return std::make_shared<Precompiler>(settings, id);
}

}  // namespace plait::cuda
