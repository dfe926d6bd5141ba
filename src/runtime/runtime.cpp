#include <algorithm>
#include <map>
#include <mutex>

#include <plait/runtime.hpp>

#include "backends/cpu/backend.hpp"
#include "backends/ref/backend.hpp"
#include "core/fail.hpp"
#include "os/float_mode.hpp"
#include "passes/passes.hpp"
#include "plan/planner.hpp"
#include "runtime/errors.hpp"
#include "runtime/handle.hpp"

namespace plait {
namespace {

std::shared_ptr<const Environment> MakeEnvironment(const RuntimeOptions& options) {
  auto environment = std::make_shared<Environment>();
  environment->diagnostics = options.diagnostics;
  environment->cache_folder = options.cache_folder;
  environment->allocator = options.allocator != nullptr ? options.allocator : std::make_shared<Allocator>();
  environment->reference = ref::CreateBackend();
  environment->backends = {cpu::CreateBackend(options.isa), environment->reference};
  for (const auto& backend : options.backends) {
    if (backend == nullptr || std::ranges::count(environment->backends, backend->Id(), &IBackend::Id) != 0) {
      Fail(ErrorCode::kInvalidArgument,
           "a backend in the runtime's options is null, or has the id of another");
    }
    environment->backends.push_back(backend);
  }
  return environment;
}

class Runtime final : public IRuntime {
 public:
  explicit Runtime(const RuntimeOptions& options) : environment_(MakeEnvironment(options)) {}

  NetworkId LoadNetwork(const Model& model, const LoadOptions& options) override {
    return WithErrorCodes([&] { return Add(model.Data(), options); });
  }

  // The model is let go of before the passes, so that they free each weight that they replace.
  NetworkId LoadNetwork(const std::filesystem::path& path, const LoadOptions& options) override {
    return WithErrorCodes([&] {
      ModelData model = Model::Read(path).Data();
      return Add(std::move(model), options);
    });
  }

  NetworkId LoadNetwork(std::span<const std::byte> bytes, const LoadOptions& options) override {
    return WithErrorCodes([&] {
      ModelData model = Model::Read(bytes).Data();
      return Add(std::move(model), options);
    });
  }

  void UnloadNetwork(NetworkId id) override {
    // Holding it here frees the weights outside the lock.
    const std::shared_ptr<const LoadedNetwork> network = Find(id);
    const std::scoped_lock lock(mutex_);
    networks_.erase(id);
  }

  NetworkInfo GetNetworkInfo(NetworkId id) const override {
    return WithErrorCodes([&] { return Find(id)->info; });
  }

  std::vector<std::optional<Shape>> GetOutputShapes(NetworkId id, const InputShapes& shapes) const override {
    return WithErrorCodes([&] { return WorkingMemHandle(id, Find(id)).GetOutputShapes(shapes); });
  }

  std::unique_ptr<IWorkingMemHandle> CreateWorkingMemHandle(NetworkId id) override {
    return WithErrorCodes([&] { return std::make_unique<WorkingMemHandle>(id, Find(id)); });
  }

  void Execute(IWorkingMemHandle& handle, std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
               const RunOptions& options) override {
    Own(handle).Execute(inputs, outputs, options);
  }

  ErrorCode TryExecute(IWorkingMemHandle& handle, std::span<const TensorView> inputs,
                       std::span<OutputBuffer> outputs, const RunOptions& options) noexcept override {
    try {
      Execute(handle, inputs, outputs, options);
      return ErrorCode::kOk;
    } catch (const Error& error) {
      return error.Code();
    } catch (const std::bad_alloc&) {
      return ErrorCode::kOutOfMemory;
    } catch (...) {
      return ErrorCode::kInternal;
    }
  }

  std::vector<Tensor> Execute(IWorkingMemHandle& handle, std::span<const TensorView> inputs,
                              const RunOptions& options) override {
    return Own(handle).Execute(inputs, options);
  }

 private:
  NetworkId Add(ModelData model, const LoadOptions& options) {
    std::shared_ptr<const LoadedNetwork> network = Load(environment_, std::move(model), options);
    const std::scoped_lock lock(mutex_);
    const auto id = static_cast<NetworkId>(++last_id_);
    networks_.emplace(id, std::move(network));
    return id;
  }

  std::shared_ptr<const LoadedNetwork> Find(NetworkId id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = networks_.find(id);
    if (found == networks_.end()) {
      const auto number = static_cast<uint64_t>(id);
      Fail(ErrorCode::kInvalidArgument, "network {} {}", number,
           number >= 1 && number <= last_id_ ? "was unloaded" : "was never loaded by this runtime");
    }
    return found->second;
  }

  /// A run reaches its network through the handle, and so takes no lock.
  WorkingMemHandle& Own(IWorkingMemHandle& handle) const {
    auto* own = dynamic_cast<WorkingMemHandle*>(&handle);
    if (own == nullptr || own->Network().environment != environment_) {
      Fail(ErrorCode::kInvalidArgument, "the handle was not created by this runtime");
    }
    return *own;
  }

  const std::shared_ptr<const Environment> environment_;
  mutable std::mutex mutex_;
  std::map<NetworkId, std::shared_ptr<const LoadedNetwork>> networks_;
  uint64_t last_id_ = 0;
};

}  // namespace

std::string_view Version() noexcept {
  return PLAIT_VERSION;
}

std::unique_ptr<IRuntime> IRuntime::Create(const RuntimeOptions& options) {
  return WithErrorCodes([&] { return std::make_unique<Runtime>(options); });
}

// Here rather than with the passes, which know no backend to fold constants with.
Model Model::Optimize() const {
  return WithErrorCodes([&] {
    const os::FloatModeScope float_mode;
    auto optimized = std::make_shared<ModelData>(Data());
    RunPasses(*optimized, {.folder = *ref::CreateBackend()});
    return Model(std::move(optimized));
  });
}

}  // namespace plait
