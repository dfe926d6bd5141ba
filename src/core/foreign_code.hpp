#pragma once

#include <exception>
#include <new>

#include "core/fail.hpp"

namespace plait {

/// Calls into a custom operator or a backend, whose other exceptions become an Error that can name the node.
template <class Action>
decltype(auto) CallForeign(const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& thrown) {
    Fail(ErrorCode::kInternal, "it threw {}", Quote(thrown.what()));
  }
}

}  // namespace plait
