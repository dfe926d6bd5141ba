/// Replaces operator new in the programs that link it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::test {

/// How often this program has called operator new.
size_t HeapAllocations();
/// How many of those blocks it has not deleted.
size_t HeapBlocks();
/// Every call fails once HeapAllocations() has reached `count`, and until it reaches `end`. A count of
/// SIZE_MAX ends that.
void RefuseHeapFrom(size_t count, size_t end = SIZE_MAX);
/// While `is_foreign()` holds on a thread, that thread's calls are neither counted nor refused.
void IgnoreHeapWhile(bool (*is_foreign)());

}  // namespace plait::test
