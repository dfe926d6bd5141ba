#include "support/heap_counter.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<size_t> allocations = 0;
std::atomic<size_t> blocks = 0;
std::atomic<size_t> refused_from = SIZE_MAX;
std::atomic<size_t> refused_until = SIZE_MAX;
std::atomic<bool (*)()> foreign = nullptr;

constexpr std::align_val_t kUsual{alignof(std::max_align_t)};

bool IsCounted() {
  const auto is_foreign = foreign.load();
  return is_foreign == nullptr || !is_foreign();
}

void* TryAllocate(size_t bytes, std::align_val_t alignment) noexcept {
  const bool is_counted = IsCounted();
  if (is_counted) {
    if (const size_t count = allocations++; count >= refused_from && count < refused_until) {
      return nullptr;
    }
  }
  void* block = nullptr;
  if (posix_memalign(&block, static_cast<size_t>(std::max(alignment, kUsual)), std::max<size_t>(bytes, 1)) !=
      0) {
    return nullptr;
  }
  blocks += is_counted ? 1 : 0;
  return block;
}

void* Allocate(size_t bytes, std::align_val_t alignment) {
  void* block = TryAllocate(bytes, alignment);
  return block != nullptr ? block : throw std::bad_alloc();
}

void Free(void* block) noexcept {
  blocks -= block != nullptr && IsCounted() ? 1 : 0;
  std::free(block);
}

}  // namespace

namespace plait::test {

size_t HeapAllocations() {
  return allocations;
}

size_t HeapBlocks() {
  return blocks;
}

void RefuseHeapFrom(size_t count, size_t end) {
  refused_from = SIZE_MAX;
  refused_until = end;
  refused_from = count;
}

void IgnoreHeapWhile(bool (*is_foreign)()) {
  foreign = is_foreign;
}

}  // namespace plait::test

// The standard library's forms for arrays call these. A sanitizer's serve arrays by themselves.

void* operator new(size_t bytes) {
  return Allocate(bytes, kUsual);
}

void* operator new(size_t bytes, std::align_val_t alignment) {
  return Allocate(bytes, alignment);
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return TryAllocate(bytes, kUsual);
}

void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  return TryAllocate(bytes, alignment);
}

void operator delete(void* block) noexcept {
  Free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept {
  Free(block);
}

void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  Free(block);
}

void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  Free(block);
}
