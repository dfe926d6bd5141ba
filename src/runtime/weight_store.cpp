#include "runtime/weight_store.hpp"

#include <cstring>

#include "core/bytes.hpp"

namespace plait {

const void* WeightStore::Pack(const void* constant, std::string_view form, size_t bytes,
                              const std::function<void(void* packed)>& fill) {
  auto key = std::make_tuple(constant, std::string(form), bytes);
  if (const auto found = packed_.find(key); found != packed_.end() && constant != nullptr) {
    return found->second;
  }
  if (bytes == 0) {
    return nullptr;
  }
  const Space& space = network_.program.spaces[space_];
  Allocation allocation(*network_.environment->allocator, *space.memory, bytes, MemoryUse::kWeights);
  if (space_ == kHostSpace) {
    fill(std::memset(allocation.Data(), 0, bytes));
  } else {
    const std::shared_ptr<std::byte> staging = AllocateBytes(bytes);
    fill(staging.get());
    if (context_ == nullptr) {
      context_ = space.CreateContext();
    }
    context_->Upload(allocation.Data(), staging.get(), bytes);
    context_->Wait(context_->Record());
  }
  network_.info.weight_bytes += bytes;
  return packed_[std::move(key)] = network_.weights.emplace_back(std::move(allocation)).Data();
}

const void* WeightStore::Keep(const GraphValue& constant) {
  const PlannedTensor tensor = constant.AsTensor();
  const size_t bytes = ByteSize(tensor.type, tensor.shape);
  return Pack(tensor.data, {}, bytes, [&](void* kept) { std::memcpy(kept, tensor.data, bytes); });
}

}  // namespace plait
