#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "os/per_process.hpp"
#include "runtime/handle/handle.hpp"

namespace plait {

/// A runtime's networks, and the handles that it lends out for them.
class NetworkTable {
 public:
  class Entry {
   public:
    Entry(NetworkId own_id, std::shared_ptr<const LoadedNetwork> loaded)
        : id(own_id), network(std::move(loaded)) {}

    const NetworkId id;
    const std::shared_ptr<const LoadedNetwork> network;

   private:
    friend class NetworkTable;

    struct Idle {
      std::unique_ptr<WorkingMemHandle> handle;
      Clock::time_point expires_at;
    };
    // Under the table's lock.
    std::list<Idle> idle_;  ///< The one that came back last is first, and is lent first.
    bool is_unloaded_ = false;
  };

  /// A handle that keeps no state from run to run, and goes back when this is destroyed.
  class Loan {
   public:
    Loan(NetworkTable& table, std::shared_ptr<Entry> entry);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    WorkingMemHandle& operator*() const { return *held_.front().handle; }
    WorkingMemHandle* operator->() const { return &**this; }

   private:
    NetworkTable& table_;
    std::shared_ptr<Entry> entry_;
    std::list<Entry::Idle> held_;  ///< One, so that giving it back allocates nothing.
  };

  NetworkTable(uint64_t tag, Clock::duration idle_lifetime);
  ~NetworkTable();

  NetworkId Add(std::shared_ptr<const LoadedNetwork> network);
  /// Throws, saying why, if there is none.
  std::shared_ptr<Entry> Find(NetworkId id) const;
  void Remove(NetworkId id);
  /// When it returns no thread of the table is left, unless a handle has come back meanwhile.
  void DropIdleHandles();

 private:
  class Sweeper;

  /// Returns when the next one expires, if any is left.
  std::optional<Clock::time_point> DropHandlesThatExpireBy(Clock::time_point time);

  const uint64_t id_prefix_;
  const Clock::duration idle_lifetime_;
  mutable std::mutex mutex_;
  std::map<NetworkId, std::shared_ptr<Entry>> entries_;
  uint32_t last_number_ = 0;
  os::PerProcess<Sweeper> sweeper_;  ///< Last, as its thread uses the rest.
};

}  // namespace plait
