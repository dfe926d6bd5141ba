#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#define PLAIT_API __attribute__((visibility("default")))

namespace plait {

/// The numbers are those of plait.h. Later versions may add to this list, and to every other in these
/// headers.
enum class ErrorCode {
  kOk,
  kMalformedModel,   ///< The model breaks the rules of its format or of an operator.
  kUnsupported,      ///< The model is valid, but needs something that plait lacks.
  kInvalidArgument,  ///< The caller's tensors, shapes or options do not fit.
  kHandleInUse,      ///< Another thread is inside a call on the same handle.
  kOutOfMemory,
  kBudgetBusy,
  kNeverFits,
  kQueueFull,
  kCancelled,
  kDeadline,
  kDeviceLost,
  kFileAccess,  ///< A file could not be read or written.
  kOverLimit,   ///< The model asks for more than its Limits allow.
  kInternal,    ///< A fault in plait or in a backend.
};

PLAIT_API std::string_view ToString(ErrorCode code) noexcept;

/// What plait throws. The message names the file, the node, what was expected and what came.
class PLAIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message);
  ~Error() override;

  ErrorCode Code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace plait
