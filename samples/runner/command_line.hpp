#pragma once

#include <string>

#include "options.hpp"

namespace plait::runner {

enum ExitCode : int {
  kSuccess = 0,
  kInternalFault = 1,
  kBadUsage = 2,
  kFileAccess = 3,
  kMalformedModel = 4,
  kUnsupported = 5,
  kBadInput = 6,
  kOutOfMemory = 7,
  kThreadsDisagree = 8,
  kPartsFromReference = 9,
  kDeviceLost = 10,
  kTimedOut = 11,
  kOverLimit = 12,
};

struct CommandLine {
  std::string command;  ///< Empty if there is nothing left to do: help was printed, or there is an error.
  std::string error;
  Options options;
};

CommandLine ParseCommandLine(int argc, const char* const* argv);

}  // namespace plait::runner
