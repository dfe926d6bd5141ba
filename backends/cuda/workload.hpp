/// What the workloads of the cuda backend share, and the functions that make them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <plait/custom_operator.hpp>

#include "backends/cuda/kernels/activation.hpp"
#include "backends/cuda/kernels/window.hpp"
#include "backends/cuda/stream.hpp"
#include "core/element.hpp"
#include "graph/ops/window.hpp"

namespace plait::cuda {

/// The text of one kernel. It depends on types and attributes but never on sizes, so that all compiling
/// happens at load, and can happen ahead of it.
struct Recipe {
  std::string_view family;  ///< It includes kernels/`family`.cuh, and is named after it.
  std::string body;         ///< The function there that does the work: "Softmax<float>".
  int threads = kernel::kThreads;
  std::string definitions{};      ///< Generated code that `body` names.
  bool rounds_each_step = false;  ///< No multiplication and addition become one.
  /// How many blocks the registers of a multiprocessor should hold. With 0 the compiler guesses, and may
  /// spill.
  int resident_blocks = 0;
};

/// A device, or the precompiler.
class ITarget {
 public:
  virtual LoadedKernel Build(const Recipe& recipe) const = 0;
  virtual LoadedKernel Build(const PtxKernel& kernel) const = 0;
  /// Whether cuBLASLt's ReLU gives NaN for NaN, which its manual leaves open.
  virtual bool ReluKeepsNan(const ProductTypes& types) const = 0;
  /// Loads cuSPARSE if need be. Null if it is missing. It lasts as long as its backend.
  virtual const ISparseLibrary* SparseLibrary() const = 0;

 protected:
  ~ITarget() = default;
};

/// A node on offer, with all that is needed to make its workload.
struct Offer {
  const NodeInfo& node;
  ILoadContext& context;
  const ITarget& target;

  template <class Params>
  KernelOf<Params> Build(const Recipe& recipe) const {
    return {context.IsTrial() ? LoadedKernel() : target.Build(recipe)};
  }
  DataType InputType(size_t input) const { return node.inputs[input].type->element; }
  DataType OutputType() const { return node.outputs[0].element; }
};

class Workload : public IWorkload {
 public:
  /// `name` is a literal.
  explicit Workload(std::string_view name) : name_(name) {}

  std::string_view Kernel() const final { return name_; }
  void Run(const WorkingMemDescriptor& tensors, const ExecutionData& data,
           const RunContext& context) const final;
  /// If not, it stays out of graphs.
  virtual bool CanBeCaptured() const { return true; }

 private:
  /// It may be captured in a graph, so what it queues must follow from shapes and addresses alone.
  virtual void Enqueue(const WorkingMemDescriptor& tensors, const ExecutionData& data,
                       Stream& stream) const = 0;

  std::string_view name_;
};

/// Null if none of the functions below takes the node.
std::unique_ptr<IWorkload> CreateWorkload(const Offer& offer);
std::unique_ptr<IWorkload> CreateCopy(const ITarget& target);
/// For a node of an application's operator. Null if that has no kernel for it.
std::unique_ptr<IWorkload> CreateCustom(const Offer& offer);

// Each returns null for a node that it does not take. None is offered four-bit tensors.
std::unique_ptr<IWorkload> CreateElementwise(const Offer& offer);
std::unique_ptr<IWorkload> CreateMatMul(const Offer& offer);
std::unique_ptr<IWorkload> CreateConv(const Offer& offer);
std::unique_ptr<IWorkload> CreatePool(const Offer& offer);
std::unique_ptr<IWorkload> CreateGather(const Offer& offer);
std::unique_ptr<IWorkload> CreateConcat(const Offer& offer);
std::unique_ptr<IWorkload> CreateRange(const Offer& offer);
std::unique_ptr<IWorkload> CreateNormalization(const Offer& offer);
std::unique_ptr<IWorkload> CreateReduction(const Offer& offer);
std::unique_ptr<IWorkload> CreateAttention(const Offer& offer);
std::unique_ptr<IWorkload> CreateDirectConv(const Offer& offer);
std::unique_ptr<IWorkload> CreatePad(const Offer& offer);
std::unique_ptr<IWorkload> CreateResize(const Offer& offer);
std::unique_ptr<IWorkload> CreateSparseConversion(const Offer& offer);
std::unique_ptr<IWorkload> CreateSparseProduct(const Offer& offer);
std::unique_ptr<IWorkload> CreateSpGemm(const Offer& offer);

/// The type's name in kernels/types.cuh.
std::string_view NameOf(DataType type);
/// f32, f16 or bf16: the types that kernels compute in f32.
bool IsSingleOrHalf(DataType type);
bool IsAlignedTo(const void* address, int64_t bytes);

/// What the arena aligns to, and cuBLAS and cuSPARSE ask for.
inline constexpr size_t kAlignment = 256;

kernel::Activation FusedActivation(const NodeInfo& node);
kernel::Window WindowOver(const Window& window, const PlannedTensor& input);

}  // namespace plait::cuda
