#include "runtime/load/weight_store.hpp"

#include <cstring>

#include "core/fail.hpp"

namespace plait {

const void* WeightStore::Pack(const void* constant, std::string_view form, size_t bytes,
                              const std::function<void(void* packed)>& fill) {
  return Store(constant, form, bytes, fill, account_.device == nullptr ? room_.Cache() : nullptr);
}

const void* WeightStore::PackAnew(const void* constant, std::string_view form, size_t bytes,
                                  const std::function<void(void* packed)>& fill) {
  return Store(constant, form, bytes, fill, nullptr);
}

const void* WeightStore::Store(const void* constant, std::string_view form, size_t bytes,
                               const std::function<void(void* packed)>& fill, WeightCache* cache) {
  auto key = std::make_tuple(constant, std::string(form), bytes);
  if (const auto found = packed_.find(key); found != packed_.end() && constant != nullptr) {
    return found->second;
  }
  if (bytes == 0) {
    return nullptr;
  }
  const void* weights = cache != nullptr ? cache->Find(form, bytes) : nullptr;
  if (weights != nullptr) {
    network_.cached_weights = cache->File();
    network_.cached_charges.push_back(room_.ChargeWeights(account_, bytes));
  } else {
    weights = Make(bytes, fill);
    if (cache != nullptr) {
      cache->Add(form, {static_cast<const std::byte*>(weights), bytes});
    }
  }
  network_.info.weight_bytes += bytes;
  network_.weight_bytes.Add(account_, bytes);
  return packed_[std::move(key)] = weights;
}

const void* WeightStore::Make(size_t bytes, const std::function<void(void* packed)>& fill) {
  Buffer weights = room_.AllocateWeights(account_, bytes);
  if (account_.device == nullptr) {
    // The runtime's own allocator gives zeros.
    fill(account_.manager.HasAllocatorHook() ? std::memset(weights.Data(), 0, bytes) : weights.Data());
  } else {
    const std::shared_ptr<std::byte> staging = room_.AllocateTemporary(bytes);
    fill(staging.get());
    account_.Write(weights.Data(), staging.get(), bytes);
  }
  return network_.weights.emplace_back(std::move(weights)).Data();
}

const void* WeightStore::Keep(const GraphValue& constant) {
  const PlannedTensor tensor = constant.AsTensor();
  const size_t bytes = ByteSize(tensor.type, tensor.shape);
  return Pack(tensor.data, {}, bytes, [&](void* kept) { std::memcpy(kept, tensor.data, bytes); });
}

const void* ForeignWeights::Pack(const void* constant, std::string_view form, size_t bytes,
                                 const std::function<void(void* packed)>& fill) {
  return store_.PackAnew(constant, Format("{}: {}", Quote(owner_), form), bytes, fill);
}

}  // namespace plait
