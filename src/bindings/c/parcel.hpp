/// The memory behind a result, which plait_free() finds from the result's address.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include <plait/allocation.hpp>
#include <plait/plait.h>

namespace plait::c {

/// A counted reference to blocks of C structs and strings, and to the C++ objects that they point into.
class Parcel {
 public:
  struct Contents;

  /// Lies just before each block. A constant result has one of nulls.
  struct alignas(std::max_align_t) Header {
    Contents* contents;
    Header* previous;
  };

  struct Contents {
    std::atomic<size_t> references = 1;
    Header* last = nullptr;
    std::vector<Tensor> tensors;
    std::vector<AllocationId> allocations;
    std::vector<std::byte> bytes;
    std::string message;
    std::shared_ptr<const TensorView> pin;
  };

  Parcel();
  Parcel(const Parcel& other) noexcept;
  Parcel& operator=(const Parcel&) = delete;
  ~Parcel();

  Contents* operator->() const { return contents_; }

  /// Zeros.
  template <class T>
  T* New(size_t count = 1) {
    static_assert(std::is_trivial_v<T>);
    return static_cast<T*>(NewBlock(count * sizeof(T)));
  }
  /// With a 0 after it.
  const char* Copy(std::string_view text);
  /// The same, but null for an empty one.
  const char* CopyIfAny(std::string_view text);

  /// An array of pointers to what `convert` makes of each item.
  template <class Range, class Convert>
  auto List(const Range& items, const Convert& convert) {
    using T = decltype(convert(*items.begin()));
    T* converted = New<T>(items.size());
    const T** list = New<const T*>(items.size());
    for (size_t index = 0; const auto& item : items) {
      list[index] = &(converted[index] = convert(item));
      ++index;
    }
    return list;
  }

  /// Adds the reference that plait_free(block) drops. The block is from New().
  template <class T>
  const T* Share(const T* block) const noexcept {
    ++contents_->references;
    return block;
  }
  /// Shares a copy of `result`.
  template <class T>
  const T* Give(const T& result) {
    return Share(&(*New<T>() = result));
  }

 private:
  void* NewBlock(size_t bytes);

  Contents* contents_;
};

/// The ids as C has them, where they lie.
inline const plait_allocation* AllocationsOf(const Parcel& parcel) {
  static_assert(sizeof(AllocationId) == sizeof(plait_allocation) &&
                offsetof(AllocationId, number) == offsetof(plait_allocation, number));
  return reinterpret_cast<const plait_allocation*>(parcel->allocations.data());
}

}  // namespace plait::c
