#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "runtime/load/network.hpp"

namespace plait {

/// Puts weights into one memory space of a network that is being loaded, each form of each constant once.
class WeightStore final : public ILoadContext {
 public:
  WeightStore(LoadedNetwork& network, Account& account, LoadRoom& room)
      : network_(network), account_(account), room_(room) {}

  const void* Pack(const void* constant, std::string_view form, size_t bytes,
                   const std::function<void(void* packed)>& fill) override;
  /// The same, without the cache of weights.
  const void* PackAnew(const void* constant, std::string_view form, size_t bytes,
                       const std::function<void(void* packed)>& fill);
  Precision GetPrecision() const override { return network_.precision; }

  /// The constant as it is.
  const void* Keep(const GraphValue& constant);

 private:
  const void* Store(const void* constant, std::string_view form, size_t bytes,
                    const std::function<void(void* packed)>& fill, WeightCache* cache);
  const void* Make(size_t bytes, const std::function<void(void* packed)>& fill);

  LoadedNetwork& network_;
  Account& account_;
  LoadRoom& room_;
  std::map<std::tuple<const void*, std::string, size_t>, const void*> packed_;
};

/// For a custom operator, or a backend from outside the library. Its names for forms are its own, and what it
/// packs is never cached, since the cache's key knows nothing of its code.
class ForeignWeights final : public ILoadContext {
 public:
  ForeignWeights(WeightStore& store, std::string_view owner) : store_(store), owner_(owner) {}

  const void* Pack(const void* constant, std::string_view form, size_t bytes,
                   const std::function<void(void* packed)>& fill) override;
  Precision GetPrecision() const override { return store_.GetPrecision(); }

 private:
  WeightStore& store_;
  std::string owner_;
};

}  // namespace plait
