#include "runtime/load/load_room.hpp"

#include <cstring>

#include "core/fail.hpp"

namespace plait {

void LoadRoom::UseCache(const Digest& model, const LoadOptions& options) {
  if (environment_->cache_folder.empty()) {
    Fail(ErrorCode::kInvalidArgument, "cache_weights needs a runtime with a cache_folder");
  }
  cache_.emplace(*environment_, model, options);
}

Charge LoadRoom::Take(Account& account, MemoryUse use, size_t bytes) {
  const Amounts held = weights_ + Amounts(environment_->memory->Host(), temporary_bytes_);
  claim_.SetHoldings({.fixed = held, .taken = held, .is_load = true});
  claim_.Cover({account, bytes});
  return claim_.Take(account, HeadingOf(use), bytes);
}

Buffer LoadRoom::AllocateWeights(Account& account, size_t bytes) {
  return {ChargeWeights(account, bytes), MemoryUse::kWeights};
}

Charge LoadRoom::ChargeWeights(Account& account, size_t bytes) {
  Charge weights = Take(account, MemoryUse::kWeights, bytes);
  weights_.Add(account, bytes);
  return weights;
}

std::shared_ptr<std::byte> LoadRoom::AllocateTemporary(size_t bytes) {
  if (bytes == 0) {
    return AllocateBytes(0);
  }
  MemoryManager& manager = *environment_->memory;
  auto buffer =
      std::make_shared<Buffer>(Take(manager.Host(), MemoryUse::kLoading, bytes), MemoryUse::kLoading);
  if (manager.HasAllocatorHook()) {
    std::memset(buffer->Data(), 0, bytes);
  }
  temporary_bytes_ += bytes;
  return {buffer->Data(), [this, buffer](std::byte* /*data*/) mutable {
            temporary_bytes_ -= buffer->Bytes();
            buffer.reset();
          }};
}

}  // namespace plait
