#include "runtime/memory/resident.hpp"

#include <algorithm>

#include "runtime/memory/manager.hpp"

namespace plait {

Resident::Resident(DataType type, const Shape& shape, Buffer buffer, std::shared_ptr<const IEvent> written)
    : type_(type),
      shape_(shape),
      bytes_(buffer.Bytes()),
      home_(*buffer.GetAccount()),
      buffer_(std::move(buffer)),
      written_(std::move(written)) {
  if (home_.device != nullptr && bytes_ > 0) {
    MemoryManager& manager = home_.manager;
    try {
      const std::scoped_lock lock(manager.mutex_);
      place_ = manager.residents_.insert(manager.residents_.end(), this);
      manager.Wake();
    } catch (...) {
      // The buffer goes without the destructor, and the device may still be writing it.
      AwaitWriter();
      throw;
    }
  }
}

void Resident::AwaitWriter() const {
  if (written_ != nullptr) {
    written_->Wait();
  }
}

Resident::~Resident() {
  AwaitWriter();
  if (place_) {
    // The memory goes under the lock too, or a call could find it neither free nor there to be swapped.
    const std::scoped_lock lock(home_.manager.mutex_);
    home_.manager.residents_.erase(*place_);
    buffer_ = {};
  }
}

bool Resident::IsSwapped() const {
  const std::scoped_lock lock(home_.manager.mutex_);
  return !IsAtHome();
}

void Resident::Read(void* host) {
  AwaitWriter();
  WorkingSet pin;
  pin.Add(*this);
  {
    const std::scoped_lock lock(home_.manager.mutex_);
    if (!IsAtHome()) {
      buffer_.GetAccount()->Read(host, Data(), bytes_);
      return;
    }
    pin.PinAtHome();
  }
  home_.Read(host, Data(), bytes_);
}

void Resident::Become(DataType type, const Shape& shape, std::shared_ptr<const IEvent> written) {
  written_ = std::move(written);
  type_ = type;
  shape_ = shape;
}

void Resident::Pin() {
  home_.pinned += pins_++ == 0 ? bytes_ : 0;
}

void Resident::Unpin() noexcept {
  home_.pinned -= --pins_ == 0 ? bytes_ : 0;
  if (place_) {
    std::list<Resident*>& residents = home_.manager.residents_;
    residents.splice(residents.end(), residents, *place_);
  }
}

void Resident::MoveTo(Account& account) {
  AwaitWriter();
  Buffer moved(Charge(account, Heading::kAllocation, bytes_), MemoryUse::kAllocation);
  if (&account == &home_) {
    home_.Write(moved.Data(), Data(), bytes_);
    ++home_.swaps_in;
  } else {
    home_.Read(moved.Data(), Data(), bytes_);
    ++home_.swaps_out;
  }
  buffer_ = std::move(moved);
}

void WorkingSet::Add(Resident& resident) {
  if (!Contains(resident)) {
    members_.push_back(&resident);
  }
}

bool WorkingSet::Contains(const Resident& resident) const {
  return std::ranges::count(members_, &resident) != 0;
}

Amounts WorkingSet::Bytes() const {
  Amounts bytes;
  for (const Resident* member : members_) {
    bytes.Add(member->Home(), member->Bytes());
  }
  return bytes;
}

Amounts WorkingSet::SwappedBytes() const {
  Amounts bytes;
  for (const Resident* member : members_) {
    bytes.Add(member->Home(), member->IsAtHome() ? 0 : member->Bytes());
  }
  return bytes;
}

size_t WorkingSet::BytesIn(const Account& home, bool only_swapped) const noexcept {
  size_t bytes = 0;
  for (const Resident* member : members_) {
    bytes += &member->Home() == &home && !(only_swapped && member->IsAtHome()) ? member->Bytes() : 0;
  }
  return bytes;
}

void WorkingSet::PinAtHome() {
  if (!NeedsPins()) {
    return;
  }
  // All are pinned first, so that room for one is never made by swapping another out.
  is_pinned_ = true;
  std::ranges::for_each(members_, &Resident::Pin);
  for (Resident* member : members_) {
    if (!member->IsAtHome()) {
      member->MoveTo(member->Home());
    }
  }
}

void WorkingSet::Unpin() noexcept {
  if (std::exchange(is_pinned_, false)) {
    MemoryManager& manager = members_.front()->Home().manager;
    const std::scoped_lock lock(manager.mutex_);
    std::ranges::for_each(members_, &Resident::Unpin);
    manager.Wake();
  }
}

}  // namespace plait
