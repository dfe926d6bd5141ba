#include "support/heap_counter.hpp"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace {

std::atomic<size_t> allocations = 0;
std::atomic<size_t> refused_from = SIZE_MAX;

}  // namespace

size_t plait::test::HeapAllocations() {
  return allocations;
}

void plait::test::RefuseHeapFrom(size_t count) {
  refused_from = count;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocations++ < refused_from ? std::malloc(bytes == 0 ? 1 : bytes) : nullptr;
}

void* operator new(size_t bytes) {
  void* block = operator new(bytes, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}

void operator delete(void* block) noexcept {
  std::free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept {
  std::free(block);
}
