#pragma once

#include <cstddef>

namespace plait::test {

/// How often this program has called operator new.
size_t HeapAllocations();

}  // namespace plait::test
