#pragma once

#include <map>
#include <optional>

#include <plait/backend.hpp>

#include "backends/cuda/blas.hpp"
#include "backends/cuda/graph_cache.hpp"
#include "backends/cuda/settings.hpp"
#include "backends/cuda/sparse/cusparse.hpp"
#include "backends/cuda/staging.hpp"

namespace plait::cuda {

/// All that a handle has on a device, but for its arena.
class Context final : public IContext, public Stream {
 public:
  Context(std::shared_ptr<const Device> device, DeviceMemory& memory, const Blas& blas,
          const Cusparse& cusparse, GraphUse graphs, std::optional<CUstream> callers_stream);
  ~Context() override;

  void Run(std::span<const plait::Launch> launches, uint64_t binding, const RunContext& context) override;
  void Upload(void* device, const void* host, size_t bytes) override;
  void Download(void* host, const void* device, size_t bytes) override;
  std::shared_ptr<const IEvent> Record() override;
  void After(const IEvent& event) override;
  void AfterDefaultStream() override;
  void Synchronize() override;

  kernel::FaultSink Faults() const override { return {&staging_.GetFault(), workload_}; }
  bool TryMultiply(const Product& product) override { return blas_.TryMultiply(product, target_); }
  void Multiply(const Product& product) override { blas_.Multiply(product, target_, fallback_); }
  void Multiply(const SparseProduct& product) override {
    cusparse_.Multiply(product, workload_, target_, session_);
  }
  void Multiply(const StructuredProduct& product) override {
    cusparse_.Multiply(product, workload_, target_, session_);
  }
  bool TryMultiply(const SparseSparseProduct& product) override {
    return cusparse_.TryMultiply(product, target_, session_);
  }

 private:
  void LaunchKernel(const LoadedKernel& kernel, int64_t blocks, const void* params, size_t bytes) override;
  void Queue(std::span<const plait::Launch> launches, const RunContext& context, CUstream target);

  std::shared_ptr<const Device> device_;
  const Blas& blas_;
  const Cusparse& cusparse_;
  bool uses_graphs_;
  OwnStream own_stream_;
  CUstream stream_;
  OwnEvent default_stream_mark_;
  Staging staging_;
  GraphCache graphs_;
  Blas::Fallback fallback_;
  Cusparse::Session session_;
  bool is_idle_ = true;

  // Of the workload that is being queued.
  CUstream target_ = nullptr;
  kernel::Index workload_ = 0;
  std::map<size_t, std::string_view> labels_;  ///< Of all workloads so far, for faults.
};

}  // namespace plait::cuda
