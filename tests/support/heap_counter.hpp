/// Replaces operator new in the programs that link it.
#pragma once

#include <cstddef>

namespace plait::test {

/// How often this program has called operator new.
size_t HeapAllocations();
/// Every call fails once that count has reached this. SIZE_MAX ends it.
void RefuseHeapFrom(size_t count);

}  // namespace plait::test
