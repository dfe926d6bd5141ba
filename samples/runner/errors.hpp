#pragma once

#include <functional>
#include <string>
#include <utility>

#include <fmt/core.h>

#include <plait/error.hpp>

namespace plait::runner {

/// Tells the user of something that was assumed or changed on their behalf.
using Notify = std::function<void(const std::string& note)>;

template <class... Args>
[[noreturn]] void FailInput(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(ErrorCode::kInvalidArgument, fmt::format(pattern, std::forward<Args>(arguments)...));
}

/// Returns what `action` returns, and puts "`where`: " before the message of an Error that it throws.
template <class Action>
auto Within(const std::string& where, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.Code(), where + ": " + error.what());
  }
}

}  // namespace plait::runner
