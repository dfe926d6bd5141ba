#include "bindings/c/status.hpp"

#include "bindings/c/parcel.hpp"

namespace plait::c {
namespace {

struct ConstantError {
  Parcel::Header header;
  plait_error error;
};
static_assert(offsetof(ConstantError, error) == sizeof(Parcel::Header));

/// Does not compile unless C and C++ give the status the same number.
consteval ConstantError Constant(plait_status status, ErrorCode code, const char* name) {
  return status == static_cast<plait_status>(code) ? ConstantError{{}, {status, name}} : throw;
}

// For when the heap has no room for a message.
constexpr ConstantError kConstantErrors[] = {
    Constant(PLAIT_OK, ErrorCode::kOk, "ok"),
    Constant(PLAIT_MALFORMED_MODEL, ErrorCode::kMalformedModel, "malformed model"),
    Constant(PLAIT_UNSUPPORTED, ErrorCode::kUnsupported, "unsupported"),
    Constant(PLAIT_INVALID_ARGUMENT, ErrorCode::kInvalidArgument, "invalid argument"),
    Constant(PLAIT_HANDLE_IN_USE, ErrorCode::kHandleInUse, "handle in use"),
    Constant(PLAIT_OUT_OF_MEMORY, ErrorCode::kOutOfMemory, "out of memory"),
    Constant(PLAIT_BUDGET_BUSY, ErrorCode::kBudgetBusy, "budget busy"),
    Constant(PLAIT_NEVER_FITS, ErrorCode::kNeverFits, "never fits"),
    Constant(PLAIT_QUEUE_FULL, ErrorCode::kQueueFull, "queue full"),
    Constant(PLAIT_CANCELLED, ErrorCode::kCancelled, "cancelled"),
    Constant(PLAIT_DEADLINE, ErrorCode::kDeadline, "deadline"),
    Constant(PLAIT_DEVICE_LOST, ErrorCode::kDeviceLost, "device lost"),
    Constant(PLAIT_FILE_ACCESS, ErrorCode::kFileAccess, "file access"),
    Constant(PLAIT_OVER_LIMIT, ErrorCode::kOverLimit, "over limit"),
    Constant(PLAIT_INTERNAL, ErrorCode::kInternal, "internal"),
};

}  // namespace

plait_status Report(plait_status status, const char* message, const plait_error** error) noexcept {
  // A backend or a callback may throw any number.
  if (status <= PLAIT_OK || status > PLAIT_INTERNAL) {
    status = PLAIT_INTERNAL;
  }
  if (error != nullptr) {
    try {
      Parcel parcel;
      *error = parcel.Give(plait_error{status, parcel.Copy(message)});
    } catch (const std::bad_alloc&) {
      *error = &kConstantErrors[status].error;
    }
  }
  return status;
}

plait_status Guard(const plait_error** error, void (*call)(const void* body), const void* body) noexcept {
  if (error != nullptr) {
    *error = nullptr;
  }
  try {
    call(body);
    return PLAIT_OK;
  } catch (const Error& thrown) {
    return Report(static_cast<plait_status>(thrown.Code()), thrown.what(), error);
  } catch (const std::bad_alloc&) {
    return Report(PLAIT_OUT_OF_MEMORY, "the heap is out of memory", error);
  } catch (const std::exception& thrown) {
    return Report(PLAIT_INTERNAL, thrown.what(), error);
  } catch (...) {
    return Report(PLAIT_INTERNAL, "a backend or a callback threw something that is not an exception", error);
  }
}

}  // namespace plait::c

const char* plait_status_name(plait_status status) {
  const bool is_known = status >= PLAIT_OK && status <= PLAIT_INTERNAL;
  return is_known ? plait::c::kConstantErrors[status].error.message : "unknown";
}
