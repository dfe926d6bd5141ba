#pragma once

#include <new>
#include <string_view>

#include "core/fail.hpp"

namespace plait {

/// Calls `action` at the edge of the public interface, where a failed heap allocation becomes an Error too.
template <class Action>
decltype(auto) WithErrorCodes(const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    Fail(ErrorCode::kOutOfMemory, "the heap is out of memory");
  }
}

}  // namespace plait
