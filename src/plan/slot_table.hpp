#pragma once

#include <array>
#include <memory>
#include <vector>

#include "plan/program.hpp"

namespace plait {

/// The tensor of each slot, as far as a segment has come. It is kept in pages, so that a short segment of a
/// long program pays only for the slots that it sets.
class SlotTable {
 public:
  explicit SlotTable(size_t slots) : pages_(slots / kPageSlots + 1) {}

  /// Null if it is not set.
  const PlacedTensor* operator[](SlotId slot) const {
    const std::unique_ptr<Page>& page = pages_[slot / kPageSlots];
    return page != nullptr ? (*page)[slot % kPageSlots] : nullptr;
  }

  void Set(SlotId slot, const PlacedTensor* tensor) {
    std::unique_ptr<Page>& page = pages_[slot / kPageSlots];
    if (page == nullptr) {
      page = std::make_unique<Page>();
    }
    (*page)[slot % kPageSlots] = tensor;
  }

  /// Calls `visit` with each slot that is set and its tensor, in the order of the slots.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (size_t page = 0; page < pages_.size(); ++page) {
      for (size_t place = 0; pages_[page] != nullptr && place < kPageSlots; ++place) {
        if (const PlacedTensor* tensor = (*pages_[page])[place]) {
          visit(static_cast<SlotId>(page * kPageSlots + place), tensor);
        }
      }
    }
  }

 private:
  static constexpr size_t kPageSlots = 512;
  using Page = std::array<const PlacedTensor*, kPageSlots>;

  std::vector<std::unique_ptr<Page>> pages_;
};

}  // namespace plait
