#include <algorithm>

#include <plait/runtime.hpp>

#include "formats/model_io.hpp"
#include "graph/custom.hpp"
#include "graph/limits.hpp"
#include "os/pages.hpp"
#include "runtime/allocations/chain.hpp"
#include "runtime/signature.hpp"
#include "runtime/threads/threadpool.hpp"

namespace plait {
namespace {

/// No two runtimes are made at the same place at the same time. A counter would be state of the whole
/// process.
uint64_t TagOf(const Environment& environment) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const auto now = static_cast<uint64_t>(Clock::now().time_since_epoch().count());
  const uint64_t mixed = (reinterpret_cast<uintptr_t>(&environment) * kGoldenRatio + now) * kGoldenRatio;
  return (mixed ^ (mixed >> 32)) | 1;
}

std::shared_ptr<const Environment> MakeEnvironment(const RuntimeOptions& options) {
  auto environment = std::make_shared<Environment>();
  environment->tag = TagOf(*environment);
  environment->diagnostics = options.diagnostics;
  environment->cache_folder = options.cache_folder;
  CheckCustomOperators(options.custom_operators);
  environment->custom_operators = options.custom_operators;
  environment->backends = std::make_unique<BackendTable>(options);
  environment->memory = std::make_unique<MemoryManager>(options, *environment->backends);
  return environment;
}

/// A model in memory has had its signature chosen.
void CheckSignatureRead(const ModelData& model, const std::string& signature) {
  const auto chosen = model.metadata.find("signature");
  if (!signature.empty() && (chosen == model.metadata.end() || chosen->second != signature)) {
    Fail(ErrorCode::kInvalidArgument, "{}: the model was not read with the signature {}", model.name,
         Quote(signature));
  }
}

class Runtime final : public IRuntime {
 public:
  explicit Runtime(const RuntimeOptions& options)
      : engine_(std::make_shared<Engine>(MakeEnvironment(options), options.idle_handle_lifetime)) {}

  std::vector<DeviceInfo> ListDevices() override {
    return WithErrorCodes([&] { return Backends().ListDevices(); });
  }

  NetworkId LoadNetwork(const Model& model, const LoadOptions& options) override {
    return Add(options, [&](LoadRoom& /*room*/) {
      CheckSignatureRead(ModelData::Of(model), options.signature);
      return ModelData::Of(model);
    });
  }

  // The model is let go of before the passes, so that they free each weight that they replace.
  NetworkId LoadNetwork(const std::filesystem::path& path, const LoadOptions& options) override {
    return Add(options, [&](LoadRoom& room) {
      if (!options.cache_weights) {
        return ModelData::Of(ReadModel(path, SettingsOf(room, options)));
      }
      const MappedModel mapped = MapModel(path, SettingsOf(room, options));
      room.UseCache(mapped.digest, options);
      return ModelData::Of(mapped.model);
    });
  }

  NetworkId LoadNetwork(std::span<const std::byte> bytes, const LoadOptions& options) override {
    return Add(options,
               [&](LoadRoom& room) { return ModelData::Of(ReadModel(bytes, SettingsOf(room, options))); });
  }

  void UnloadNetwork(NetworkId id) override {
    WithErrorCodes([&] { Networks().Remove(id); });
  }

  NetworkInfo GetNetworkInfo(NetworkId id) const override {
    return WithErrorCodes([&] { return Networks().Find(id)->network->info; });
  }

  std::vector<std::optional<Shape>> GetOutputShapes(NetworkId id, const InputShapes& shapes) const override {
    return WithErrorCodes(
        [&] { return WorkingMemHandle(id, Networks().Find(id)->network).Foresee(shapes).shapes; });
  }

  std::unique_ptr<IWorkingMemHandle> CreateWorkingMemHandle(NetworkId id) override {
    return WithErrorCodes(
        [&] { return std::make_unique<WorkingMemHandle>(id, Networks().Find(id)->network); });
  }

  void Execute(IWorkingMemHandle& handle, std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
               const RunOptions& options) override {
    WithErrorCodes([&] { engine_->Own(handle).Execute(inputs, outputs, options); });
  }

  ErrorCode TryExecute(IWorkingMemHandle& handle, std::span<const TensorView> inputs,
                       std::span<OutputBuffer> outputs, const RunOptions& options) noexcept override {
    try {
      Execute(handle, inputs, outputs, options);
      return ErrorCode::kOk;
    } catch (const Error& error) {
      return error.Code();
    } catch (...) {
      return ErrorCode::kInternal;
    }
  }

  std::vector<Tensor> Execute(IWorkingMemHandle& handle, std::span<const TensorView> inputs,
                              const RunOptions& options) override {
    return WithErrorCodes([&] { return engine_->Own(handle).Execute(inputs, options); });
  }

  void Execute(NetworkId id, std::span<const TensorView> inputs, std::span<OutputBuffer> outputs,
               const RunOptions& options) override {
    WithErrorCodes([&] { Borrow(id)->Execute(inputs, outputs, options); });
  }

  std::vector<Tensor> Execute(NetworkId id, std::span<const TensorView> inputs,
                              const RunOptions& options) override {
    return WithErrorCodes([&] { return Borrow(id)->Execute(inputs, options); });
  }

  std::unique_ptr<Threadpool> CreateThreadpool(const ThreadpoolOptions& options) override {
    return WithErrorCodes([&] { return plait::CreateThreadpool(engine_, options); });
  }

  AllocationId CreateAllocation(const TensorView& tensor, const BackendId& backend,
                                const RunOptions& options) override {
    return WithErrorCodes([&] {
      CheckView(tensor, "tensor", tensor.name);
      Account& account = Memory().AccountOf(FindBackend(backend));
      Claim claim(Memory(), options);
      claim.Cover({account, tensor.byte_size});
      Buffer buffer = claim.Allocate(account, MemoryUse::kAllocation, tensor.byte_size);
      account.Write(buffer.Data(), tensor.data, tensor.byte_size);
      const auto resident = std::make_shared<Resident>(tensor.type, tensor.shape, std::move(buffer));
      return Allocations().Add({&resident, 1}).front();
    });
  }

  Tensor ReadAllocation(const AllocationRef& tensor) override {
    return WithErrorCodes([&] {
      const std::shared_ptr<Resident> resident = Allocations().FindTensor(tensor);
      Tensor copy({}, resident->Type(), resident->GetShape());
      resident->Read(copy.Data());
      return copy;
    });
  }

  std::shared_ptr<const TensorView> PinAllocation(const AllocationRef& tensor,
                                                  const RunOptions& options) override {
    struct Pinned {
      std::shared_ptr<const Environment> environment;
      std::shared_ptr<Resident> resident;
      WorkingSet pin;
      TensorView view;
    };
    return WithErrorCodes([&] {
      const auto pinned = std::make_shared<Pinned>();
      pinned->environment = engine_->environment;
      pinned->resident = Allocations().FindTensor(tensor);
      const Resident& resident = *pinned->resident;
      pinned->pin.Add(*pinned->resident);
      if (Claim claim(Memory(), options); !claim.TryCover({}, &pinned->pin)) {
        claim.Await({}, &pinned->pin);
      }
      const Account& home = resident.Home();
      pinned->view = {{},
                      resident.Type(),
                      resident.GetShape(),
                      resident.Data(),
                      resident.Bytes(),
                      home.device != nullptr ? std::string_view(home.id) : std::string_view()};
      return std::shared_ptr<const TensorView>(pinned, &pinned->view);
    });
  }

  AllocationInfo GetAllocationInfo(const AllocationRef& allocation) const override {
    return WithErrorCodes([&] { return Allocations().Describe(allocation); });
  }

  void ReleaseAllocation(AllocationId id) override {
    WithErrorCodes([&] { Allocations().Release(id); });
  }

  AllocationId MakeTuple(const std::vector<AllocationRef>& elements) override {
    return WithErrorCodes([&] { return Allocations().MakeTuple(elements); });
  }

  AllocationId GetSubTuple(const AllocationRef& element) override {
    return WithErrorCodes([&] { return Allocations().Share(element); });
  }

  std::vector<AllocationId> DestructureTuple(AllocationId tuple) override {
    return WithErrorCodes([&] { return Allocations().Destructure(tuple); });
  }

  std::vector<AllocationId> Execute(IWorkingMemHandle& handle, const std::vector<Argument>& inputs,
                                    const ExecuteOptions& options) override {
    return WithErrorCodes([&] {
      return ChainRun(*engine_, engine_->Own(handle), inputs, options.release_inputs).Run(options.run);
    });
  }

  std::vector<AllocationId> Execute(NetworkId id, const std::vector<Argument>& inputs,
                                    const ExecuteOptions& options) override {
    return WithErrorCodes([&] { return ExecuteChain({.steps = {{id, inputs}}}, options); });
  }

  std::vector<AllocationId> ExecuteChain(const Chain& chain, const ExecuteOptions& options) override {
    return WithErrorCodes([&] { return ChainRun(*engine_, chain, options.release_inputs).Run(options.run); });
  }

  std::vector<MemoryStatistics> GetMemoryStatistics() const override {
    return WithErrorCodes([&] { return Memory().Statistics(); });
  }

  size_t Trim() override {
    return WithErrorCodes([&] {
      size_t freed = Memory().Trim();
      Networks().DropIdleHandles();
      // Their state has gone to a device's pool, which keeps it until it is trimmed.
      freed += Memory().Trim();
      os::ReturnFreeHeap();
      return freed;
    });
  }

 private:
  BackendTable& Backends() const { return *engine_->environment->backends; }
  MemoryManager& Memory() const { return *engine_->environment->memory; }
  NetworkTable& Networks() const { return engine_->networks; }
  AllocationTable& Allocations() const { return engine_->allocations; }
  NetworkTable::Loan Borrow(NetworkId id) const { return {Networks(), Networks().Find(id)}; }

  std::shared_ptr<const IBackend> FindBackend(const BackendId& id) const {
    const BackendId known = Backends().Canonical(id);
    try {
      return Backends().Find(known);
    } catch (const Error& error) {
      Rethrow(error, Format("backend {} is not available", Quote(id)));
    }
  }

  ReadSettings SettingsOf(LoadRoom& room, const LoadOptions& options) const {
    return {{options.signature, {}, engine_->environment->custom_operators, options.limits}, room.Source()};
  }

  /// `read(room)` gives the model.
  template <class Read>
  NetworkId Add(const LoadOptions& options, const Read& read) {
    return WithErrorCodes([&] {
      CheckLimits(options.limits);
      const RunOptions waiting{.memory_timeout = options.memory_timeout};
      Claim claim(Memory(), waiting);
      return Networks().Add(claim.Persist([&] {
        LoadRoom room(engine_->environment, claim);
        ModelData model = read(room);
        if (options.cache_weights && room.Cache() == nullptr) {
          Fail(ErrorCode::kInvalidArgument, "{}: cache_weights needs the path of a .plait file", model.name);
        }
        return Load(std::move(model), options, room);
      }));
    });
  }

  const std::shared_ptr<Engine> engine_;
};

}  // namespace

std::string_view Version() noexcept {
  return PLAIT_VERSION;
}

std::unique_ptr<IRuntime> IRuntime::Create(const RuntimeOptions& options) {
  return WithErrorCodes([&] { return std::make_unique<Runtime>(options); });
}

}  // namespace plait
