#pragma once

#include <memory>
#include <optional>

#include "core/bytes.hpp"
#include "runtime/environment.hpp"
#include "runtime/load/weight_cache.hpp"
#include "runtime/memory/claim.hpp"

namespace plait {

/// The memory of one attempt to load a network. Each piece waits for room in its budget.
class LoadRoom {
 public:
  LoadRoom(std::shared_ptr<const Environment> environment, Claim& claim)
      : environment_(std::move(environment)), claim_(claim) {}

  const std::shared_ptr<const Environment>& GetEnvironment() const { return environment_; }

  void UseCache(const Digest& model, const LoadOptions& options);
  /// Null unless one is used.
  WeightCache* Cache() { return cache_ ? &*cache_ : nullptr; }

  Buffer AllocateWeights(Account& account, size_t bytes);
  /// For weights that are mapped.
  Charge ChargeWeights(Account& account, size_t bytes);
  /// Zeroed host memory, which is let go of before this is.
  std::shared_ptr<std::byte> AllocateTemporary(size_t bytes);
  ByteSource Source() {
    return [this](size_t bytes) { return AllocateTemporary(bytes); };
  }

 private:
  Charge Take(Account& account, MemoryUse use, size_t bytes);

  std::shared_ptr<const Environment> environment_;
  Claim& claim_;
  std::optional<WeightCache> cache_;
  Amounts weights_;
  size_t temporary_bytes_ = 0;
};

}  // namespace plait
