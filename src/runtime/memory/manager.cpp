#include "runtime/memory/manager.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/backend_table.hpp"
#include "runtime/memory/resident.hpp"
#include "runtime/memory/tenancy.hpp"

namespace plait {

namespace {

/// The accounts whose lines a demand joins. What is pinned on a device takes room from whoever would swap it
/// out; what is pinned on the host does not.
uint64_t LinesOf(const Demand& demand) {
  uint64_t accounts = 0;
  for (const auto& [account, bytes] : demand.bytes) {
    accounts |= account->bit;
  }
  for (const auto& [account, bytes] : demand.set != nullptr ? demand.set->Bytes() : Amounts()) {
    accounts |= account->budget && account->device != nullptr ? account->bit : 0;
  }
  return accounts;
}

}  // namespace

/// A call's place in line, for as long as this lives. Made and destroyed under the lock.
struct MemoryManager::Waiter {
  Waiter(MemoryManager& owner, const Demand& wanted)
      : manager(owner), demand(wanted), accounts(LinesOf(wanted)) {
    manager.line_.push_back(this);
    manager.has_line_ = true;
    for (Account& account : manager.accounts_) {
      account.waiting += WaitsFor(account) ? 1 : 0;
    }
  }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() {
    for (Account& account : manager.accounts_) {
      account.waiting -= WaitsFor(account) ? 1 : 0;
    }
    manager.line_.remove(this);
    manager.has_line_ = !manager.line_.empty();
    manager.Wake();
  }

  bool WaitsFor(const Account& account) const { return (accounts & account.bit) != 0; }

  MemoryManager& manager;
  const Demand& demand;
  uint64_t accounts;
  std::condition_variable_any wake;
  bool is_woken = false;
};

Departure::Departure(MemoryManager& manager) : manager_(manager) {
  ++manager_.departures_;
  manager_.Wake();
}

Departure::~Departure() {
  --manager_.departures_;
}

MemoryManager::MemoryManager(const RuntimeOptions& options, const BackendTable& backends)
    : allocator_(options.allocator != nullptr ? options.allocator : std::make_shared<Allocator>()),
      has_allocator_hook_(options.allocator != nullptr),
      default_timeout_(options.memory_timeout),
      host_account_(&accounts_.emplace_back(*this, 1, "cpu", host_, nullptr)) {
  SetBudgets(options.budgets, backends);
  for (const auto& backend : backends.BuiltIn()) {
    AccountOf(backend);
  }
}

void MemoryManager::SetBudgets(const std::map<BackendId, size_t>& budgets, const BackendTable& backends) {
  for (const auto& [name, bytes] : budgets) {
    const BackendId id = backends.Canonical(name);
    const auto built_in = std::ranges::find(backends.BuiltIn(), id, &IBackend::Id);
    const bool is_on_host = built_in != backends.BuiltIn().end() && (*built_in)->Memory() == nullptr;
    if (!budgets_.emplace(is_on_host ? Host().id : id, bytes).second) {
      Fail(ErrorCode::kInvalidArgument, "backend {} works in {} memory, which has a budget already",
           Quote(name), is_on_host ? "the host's" : id + "'s");
    }
    Host().budget = is_on_host ? bytes : Host().budget;
  }
}

Account& MemoryManager::AccountOf(const std::shared_ptr<const IBackend>& backend) {
  if (backend->Memory() == nullptr) {
    return Host();
  }
  const std::scoped_lock lock(mutex_);
  if (const auto found = std::ranges::find(accounts_, backend, &Account::device); found != accounts_.end()) {
    return *found;
  }
  Account& last = accounts_.back();
  if (last.bit << 1 == 0) {
    Fail(ErrorCode::kInvalidArgument, "a runtime can have at most 63 backends with memory of their own");
  }
  Account& account = accounts_.emplace_back(*this, last.bit << 1, backend->Id(), *backend->Memory(), backend);
  if (const auto budget = budgets_.find(account.id); budget != budgets_.end()) {
    account.budget = budget->second;
  }
  last.next = &account;
  return account;
}

bool MemoryManager::HasLine(uint64_t accounts) {
  for (const Account* account = &Host(); has_line_ && account != nullptr; account = account->next) {
    if ((account->bit & accounts) != 0 && account->waiting > 0) {
      const std::scoped_lock lock(mutex_);
      return IsLineAhead(accounts, nullptr);
    }
  }
  return false;
}

Amounts MemoryManager::RoomFor(const Demand& demand) {
  return demand.set != nullptr ? demand.bytes + demand.set->SwappedBytes() : demand.bytes;
}

bool MemoryManager::TryGrant(const Demand& demand, bool may_pass, std::vector<Charge>& credit) {
  const std::scoped_lock lock(mutex_);
  return (may_pass || !HasLine(LinesOf(demand))) && MakeRoomAndBook(demand, credit);
}

bool MemoryManager::Grant(const Demand& demand, const RunOptions& options, Clock::time_point gives_up_at,
                          std::vector<Charge>& credit) {
  std::unique_lock lock(mutex_);
  Waiter waiter(*this, demand);
  for (bool has_waited = false;; has_waited = true) {
    if (IsServed(waiter) && MakeRoomAndBook(demand, credit)) {
      return true;
    }
    if (demand.is_in_the_way && IsStuck(waiter)) {
      return false;
    }
    RunContext(options).CheckInterrupt();
    if (Clock::now() >= gives_up_at) {
      GiveUp(waiter);
    }
    for (Account& account : accounts_) {
      account.waits += !has_waited && waiter.WaitsFor(account) ? 1 : 0;
    }
    waiter.wake.wait_until(lock, options.stop, std::min(gives_up_at, options.deadline),
                           [&] { return std::exchange(waiter.is_woken, false); });
  }
}

void MemoryManager::GiveUp(const Waiter& waiter) {
  const Amounts need = RoomFor(waiter.demand);
  Account* busiest = &Host();
  for (Account& account : accounts_) {
    const bool is_better = !waiter.WaitsFor(*busiest) || need.Of(account) > account.Room();
    busiest = waiter.WaitsFor(account) && is_better ? &account : busiest;
  }
  ++busiest->refusals;
  Fail(ErrorCode::kBudgetBusy,
       "no room came in time for {} bytes of {} memory: {} of its budget of {} are in use{}{}",
       need.Of(*busiest), busiest->id, busiest->used.load(), busiest->budget.value_or(SIZE_MAX),
       departures_ > 0
           ? " (some by unloaded networks that handles still hold, or by inputs that were given up)"
           : "",
       IsServed(waiter) ? "" : ", and earlier calls wait for it");
}

Charge MemoryManager::GrantSpare(Account& account, size_t bytes) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (account.budget) {
    lock.lock();
  }
  return {account, Heading::kGranted, std::min(bytes, account.Room())};
}

bool MemoryManager::MakeRoomAndBook(const Demand& demand, std::vector<Charge>& credit) {
  const auto is_short = [](const Amounts::Entry& entry) { return entry.second > entry.first->Room(); };
  while (true) {
    const Amounts need = RoomFor(demand);
    // Memory is given back without the lock, so a second search might find no account short.
    const auto first_short = std::ranges::find_if(need, is_short);
    if (first_short == need.end()) {
      break;
    }
    Account& account = *first_short->first;
    // Others should not lose their memory where all of it would be too little.
    const bool can_suffice = account.lasting + need.Of(account) <= *account.budget;
    const bool has_freed =
        account.device != nullptr
            ? can_suffice && (ReclaimOldestHandle(account) || SwapOutOldest(account, demand))
            : (can_suffice && ReclaimOldestHandle(account)) || SwapOneBack(demand);
    if (!has_freed) {
      return false;
    }
  }
  for (const auto& [account, bytes] : demand.bytes) {
    credit.emplace_back(*account, Heading::kGranted, bytes);
  }
  if (demand.set != nullptr) {
    demand.set->PinAtHome();
  }
  return true;
}

bool MemoryManager::ReclaimOldestHandle(Account& account) {
  Tenancy* oldest = nullptr;
  do {
    oldest = nullptr;
    for (Tenancy* tenant : tenants_) {
      if (tenant->Offers(account) &&
          (oldest == nullptr || tenant->left_at_.load() < oldest->left_at_.load())) {
        oldest = tenant;
      }
    }
  } while (oldest != nullptr && !oldest->TryReclaim(account));
  return oldest != nullptr;
}

bool MemoryManager::SwapOutOldest(Account& device, const Demand& demand) {
  for (Resident* resident : residents_) {
    if (&resident->Home() != &device || !resident->IsAtHome() || resident->pins_ > 0 ||
        (demand.set != nullptr && demand.set->Contains(*resident))) {
      continue;
    }
    const size_t needed = resident->Bytes() + demand.bytes.Of(Host());
    while (needed > Host().Room() && ReclaimOldestHandle(Host())) {
    }
    if (needed <= Host().Room()) {
      resident->MoveTo(Host());
      return true;
    }
  }
  return false;
}

bool MemoryManager::SwapOneBack(const Demand& demand) {
  const Amounts need = RoomFor(demand);
  for (Resident* resident : residents_) {
    if (resident->IsAtHome()) {
      continue;
    }
    Account& home = resident->Home();
    const bool is_wanted = demand.set != nullptr && demand.set->Contains(*resident);
    const size_t needed = need.Of(home) + (is_wanted ? 0 : resident->Bytes());
    // Without a budget, nothing tells whether the device has room.
    while (home.budget && needed > home.Room() && ReclaimOldestHandle(home)) {
    }
    if (home.budget && needed <= home.Room()) {
      resident->MoveTo(home);
      return true;
    }
  }
  return false;
}

bool MemoryManager::Evict(Account& account) {
  const std::scoped_lock lock(mutex_);
  return ReclaimOldestHandle(account) || SwapOutOldest(account, {});
}

bool MemoryManager::IsStuck(const Waiter& waiter) const {
  const Account& host = accounts_.front();
  const size_t on_host = host.lasting + waiter.demand.bytes.Of(host);
  return std::ranges::any_of(accounts_, [&](const Account& account) {
    size_t least = account.lasting + waiter.demand.bytes.Of(account);
    if (account.device != nullptr) {
      const size_t allocations = account.BytesUnder(Heading::kAllocation);
      const bool can_swap_all = !host.budget || on_host + allocations <= *host.budget;
      const WorkingSet* set = waiter.demand.set;
      least += set != nullptr ? set->BytesIn(account, /*only_swapped=*/!can_swap_all) : 0;
      least += can_swap_all ? 0 : allocations;
    }
    return waiter.WaitsFor(account) && least > *account.budget;
  });
}

// Allocations come and go with the traffic, so a call that is stuck behind those alone keeps its place: those
// who passed it could make new ones for ever.
bool MemoryManager::MayBePassed(const Waiter& waiter) const {
  const auto needs_an_unload = [&](const Account& account) {
    const size_t pinned =
        waiter.demand.set != nullptr ? waiter.demand.set->BytesIn(account, /*only_swapped=*/false) : 0;
    return waiter.WaitsFor(account) && account.BytesUnder(Heading::kWeights) +
                                               account.BytesUnder(Heading::kState) +
                                               waiter.demand.bytes.Of(account) + pinned >
                                           *account.budget;
  };
  return std::ranges::any_of(accounts_, needs_an_unload) ||
         ((departures_ > 0 || waiter.demand.is_load) && IsStuck(waiter));
}

bool MemoryManager::IsLineAhead(uint64_t accounts, const Waiter* end) const {
  for (const Waiter* earlier : line_) {
    if (earlier == end) {
      break;
    }
    if ((earlier->accounts & accounts) != 0 && !MayBePassed(*earlier)) {
      return true;
    }
  }
  return false;
}

bool MemoryManager::IsServed(const Waiter& waiter) const {
  return waiter.demand.is_in_the_way || !IsLineAhead(waiter.accounts, &waiter);
}

void MemoryManager::Wake() noexcept {
  if (!has_line_) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  for (Waiter* waiter : line_) {
    if (IsServed(*waiter) && !std::exchange(waiter->is_woken, true)) {
      waiter->wake.notify_one();
    }
  }
}

size_t MemoryManager::Trim() {
  const std::scoped_lock lock(mutex_);
  size_t freed = 0;
  for (Tenancy* tenant : tenants_) {
    for (Account& account : accounts_) {
      while (tenant->Offers(account)) {
        freed += tenant->TryReclaim(account).value_or(0);
      }
    }
  }
  for (Account& account : accounts_) {
    account.space.Trim();
  }
  return freed;
}

std::vector<MemoryStatistics> MemoryManager::Statistics() const {
  std::vector<MemoryStatistics> all;
  for (const Account* next = &Host(); next != nullptr; next = next->next) {
    const Account& account = *next;
    const IMemorySpace::Overhead overhead = account.space.GetOverhead();
    all.push_back({.backend = account.id,
                   .budget = account.budget,
                   .used_bytes = account.used,
                   .weight_bytes = account.BytesUnder(Heading::kWeights),
                   .loading_bytes = account.BytesUnder(Heading::kLoading),
                   .working_bytes = account.BytesUnder(Heading::kWorking),
                   .plan_bytes = account.BytesUnder(Heading::kPlans),
                   .state_bytes = account.BytesUnder(Heading::kState),
                   .allocation_bytes = account.BytesUnder(Heading::kAllocation),
                   .peak_bytes = account.peak,
                   .pinned_bytes = account.pinned,
                   .waiting = account.waiting,
                   .driver_bytes = overhead.driver_bytes,
                   .staging_bytes = overhead.staging_bytes,
                   .waits = account.waits,
                   .refusals = account.refusals,
                   .reclaims = account.reclaims,
                   .swaps_out = account.swaps_out,
                   .swaps_in = account.swaps_in});
  }
  return all;
}

}  // namespace plait
