#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <plait/allocation.hpp>

#include "runtime/memory/resident.hpp"

namespace plait {

/// What the ids of a runtime's allocations stand for.
class AllocationTable {
  /// A tensor or a tuple. It is immutable, and shared by its ids and by the tuples that it is in.
  struct Node {
    std::shared_ptr<Resident> tensor;
    std::vector<std::shared_ptr<const Node>> elements;
    size_t depth = 0;
  };
  using Nodes = std::map<uint64_t, std::shared_ptr<const Node>>;

 public:
  /// A tensor that an argument of a run stands for.
  struct Found {
    std::shared_ptr<Resident> tensor;
    bool is_given_up = false;  ///< Nothing leads to it but this and an id that the run is to release.
  };

  /// Ids that a run is to release. Nobody else can use them now, and they go back unless they are released.
  class Escrow {
   public:
    explicit Escrow(AllocationTable& table) : table_(table) {}
    Escrow(const Escrow&) = delete;
    Escrow& operator=(const Escrow&) = delete;
    ~Escrow();

    void Release() noexcept { nodes_.clear(); }

   private:
    friend class AllocationTable;

    AllocationTable& table_;
    Nodes nodes_;
  };

  explicit AllocationTable(uint64_t tag) : tag_(tag) {}

  /// Gives all of them ids, or none.
  std::vector<AllocationId> Add(std::span<const std::shared_ptr<Resident>> tensors);
  AllocationId MakeTuple(std::span<const AllocationRef> elements);
  AllocationId Share(const AllocationRef& ref);
  std::vector<AllocationId> Destructure(AllocationId tuple);
  void Release(AllocationId id);

  AllocationInfo Describe(const AllocationRef& ref) const;
  std::shared_ptr<Resident> FindTensor(const AllocationRef& ref) const;
  /// The tensor, or with `may_be_tuple` the tensors in the tuple. With an escrow, the id moves into that.
  std::vector<Found> FindArguments(const AllocationRef& ref, bool may_be_tuple, Escrow* escrow);

 private:
  // Under the lock.
  const std::shared_ptr<const Node>& Find(const AllocationRef& ref, const Nodes& nodes,
                                          bool* is_shared = nullptr) const;
  std::vector<AllocationId> Insert(std::span<const std::shared_ptr<const Node>> nodes);

  const uint64_t tag_;
  mutable std::mutex mutex_;
  Nodes nodes_;
  uint64_t last_number_ = 0;
};

}  // namespace plait
