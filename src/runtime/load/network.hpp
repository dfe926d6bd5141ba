#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <plait/runtime.hpp>

#include "graph/graph.hpp"
#include "plan/program.hpp"
#include "runtime/environment.hpp"
#include "runtime/load/load_room.hpp"

namespace plait {

/// All that executions share. It is immutable once loaded, and goes with its last handle.
struct LoadedNetwork {
  std::shared_ptr<const Environment> environment;
  mutable std::optional<Departure> departure;  ///< Set once, when it is unloaded.
  std::shared_ptr<IExecutor> executor;
  std::string name;
  Precision precision = Precision::kFloat32;
  std::array<uint8_t, 16> identity{};  ///< Of its model.
  NetworkInfo info;
  std::vector<Account*> accounts;  ///< One for each of the program's spaces.
  std::vector<Buffer> weights;
  SharedBytes cached_weights;
  std::vector<Charge> cached_charges;
  Amounts weight_bytes;
  /// Its inputs and its outputs are those of `info`, and then one for each tensor of `info.state`.
  Program program;
  std::vector<const void*> first_state;  ///< The elements that these start from, among the host's weights.

  /// Nothing if the network does not work in that memory.
  std::optional<SpaceId> SpaceOf(const Account& account) const;
  /// Maps in every page of the host's weights. Packing leaves those untouched that hold only zeros.
  void TouchWeights() const;
};

std::shared_ptr<const LoadedNetwork> Load(ModelData model, const LoadOptions& options, LoadRoom& room);

}  // namespace plait
