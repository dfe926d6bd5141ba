#include "backends/cpu/backend.hpp"

#include <algorithm>
#include <array>

#include <plait/custom_operator.hpp>

#include "backends/cpu/cost_model.hpp"
#include "backends/cpu/kernels/integer_table.hpp"
#include "backends/cpu/workload.hpp"
#include "core/fail.hpp"
#include "os/host.hpp"

namespace plait::cpu {
namespace {

struct Isa {
  std::string_view name;
  const Kernels* kernels = nullptr;  ///< Null if the processor lacks it.
};

using Isas = std::array<Isa, 7>;

/// Best first.
Isas AllIsas() {
  const os::CpuFeatures features = os::DetectCpuFeatures();
#if defined(__x86_64__)
  const Kernels* vbmi = features.avx512_bf16 ? &avx512::kVbmiBf16Kernels : &avx512::kVbmiKernels;
  const Kernels* vnni = features.avx512_bf16 ? &avx512::kBf16Kernels : &avx512::kVnniKernels;
  return {{{"avx512vbmi", features.avx512_vnni && features.avx512_vbmi ? vbmi : nullptr},
           {"avx512vnni", features.avx512_vnni ? vnni : nullptr},
           {"avx512", features.avx512 ? &avx512::kKernels : nullptr},
           {"avxvnni", features.avx_vnni ? &avx2::kVnniKernels : nullptr},
           {"avx2", features.avx2 ? &avx2::kKernels : nullptr},
           {"neondot"},
           {"portable", &portable::kKernels}}};
#else
  return {{{"avx512vbmi"},
           {"avx512vnni"},
           {"avx512"},
           {"avxvnni"},
           {"avx2"},
           {"neondot", features.neon_dot ? &portable::kVnniKernels : nullptr},
           {"portable", &portable::kKernels}}};
#endif
}

using Factory = std::unique_ptr<IWorkload> (*)(const Offer& offer);

// The first that takes a node has it.
constexpr Factory kFloatFactories[] = {
    CreatePaired,   CreateMatMul,     CreateDepthwise,   CreateConv,      CreateConvTranspose,
    CreatePool,     CreateRecurrent,  CreateElementwise, CreateReduce,    CreateNormalization,
    CreateSampling, CreateWeightOnly, CreateAttention,   CreatePooledConv};
constexpr Factory kOtherFactories[] = {CreateConcat,     CreateGather,      CreatePad,   CreateResize,
                                       CreateArgMaxPool, CreatePlainMatMul, CreateScalar};
constexpr Factory kGeneralFactories[] = {CreateIndexing, CreateQuantized, CreateSparse, CreatePruned};

std::unique_ptr<IWorkload> OfferTo(std::span<const Factory> factories, const Offer& offer) {
  for (const Factory factory : factories) {
    if (std::unique_ptr<IWorkload> workload = factory(offer)) {
      return workload;
    }
  }
  return nullptr;
}

class Backend final : public IBackend {
 public:
  Backend(const Kernels& kernels, bool allows_winograd)
      : kernels_(kernels), allows_winograd_(allows_winograd) {}

  BackendId Id() const override { return "cpu"; }
  std::string Description() const override {
    return Format("tuned kernels for {}{}", kernels_.isa, kernels_.pairs != nullptr ? ", with bf16" : "");
  }

  std::unique_ptr<IWorkload> CreateWorkload(const NodeInfo& node, ILoadContext& context) const override {
    if (node.custom != nullptr) {
      return node.custom->cpu ? node.custom->cpu(node, context) : nullptr;
    }
    const Offer offer{node, context, kernels_, allows_winograd_};
    const DataType type = node.outputs[0].element;
    std::unique_ptr<IWorkload> workload =
        type == DataType::kFloat32 ? OfferTo(kFloatFactories, offer) : nullptr;
    if (workload == nullptr && BitsOf(type) % 8 == 0) {
      workload = OfferTo(kOtherFactories, offer);
    }
    return workload != nullptr ? std::move(workload) : OfferTo(kGeneralFactories, offer);
  }

  std::optional<double> EstimateCost(const NodeInfo& node, size_t weight_bytes) const override {
    return cpu::EstimateCost(kernels_, node, weight_bytes);
  }

  std::unique_ptr<IWorkload> CreateCopy() const override { return CreateStridedCopy(kernels_); }

 private:
  const Kernels& kernels_;
  bool allows_winograd_;
};

}  // namespace

const Kernels& ChooseKernels(std::string_view isa) {
  const std::string limit = isa.empty() ? os::EnvironmentVariable("PLAIT_ISA") : std::string(isa);
  const Isas isas = AllIsas();
  const auto* highest = std::find_if(isas.begin(), isas.end(),
                                     [&](const Isa& known) { return limit.empty() || known.name == limit; });
  if (highest == isas.end()) {
    Fail(ErrorCode::kInvalidArgument, "{} is {}; expected one of {}",
         isa.empty() ? "PLAIT_ISA" : "the instruction set", Quote(limit),
         Join(isas, [](const Isa& known) { return known.name; }));
  }
  return *std::find_if(highest, isas.end(), [](const Isa& known) {
            return known.kernels != nullptr;
          })->kernels;
}

std::unique_ptr<IBackend> CreateBackend(std::string_view isa,
                                        const std::map<std::string, std::string>& options) {
  for (const auto& [key, value] : options) {
    if (key != "winograd" || (value != "on" && value != "off")) {
      Fail(ErrorCode::kInvalidArgument,
           "option {} is {}; cpu has only \"cpu.winograd\", which is \"on\" or \"off\"", Quote("cpu." + key),
           Quote(value));
    }
  }
  return std::make_unique<Backend>(ChooseKernels(isa), options.empty() || options.at("winograd") == "on");
}

std::unique_ptr<IBackend> CreateBackend(const Kernels& kernels) {
  return std::make_unique<Backend>(kernels, /*allows_winograd=*/true);
}

std::vector<std::string_view> AvailableIsas() {
  std::vector<std::string_view> names;
  for (const Isa& isa : AllIsas()) {
    if (isa.kernels != nullptr) {
      names.push_back(isa.name);
    }
  }
  return names;
}

}  // namespace plait::cpu
