#pragma once

#include <functional>
#include <string>

#include <plait/error.hpp>

#include "text/format.hpp"

namespace plait::runner {

/// Tells the user of something that was assumed or changed on their behalf.
using Notify = std::function<void(const std::string& note)>;

template <class... Args>
[[noreturn]] void FailInput(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(ErrorCode::kInvalidArgument, Format(pattern, arguments...));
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
