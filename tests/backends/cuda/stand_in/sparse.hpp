/// What the stand-ins for cuSPARSE and cuSPARSELt share.
#pragma once

#include <algorithm>
#include <span>

#include <cusparse.h>

#include "tests/backends/cuda/stand_in/machine.hpp"

namespace plait::stand_in {

inline constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
/// Stands for CUSPARSE_STATUS_INSUFFICIENT_RESOURCES.
inline constexpr CUresult kTooSmall = CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;

/// Call, with cuSPARSE's nearest status.
inline cusparseStatus_t SparseCall(std::string_view function, const Body& body) {
  switch (Call(function, body)) {
    case CUDA_SUCCESS:
      return CUSPARSE_STATUS_SUCCESS;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return CUSPARSE_STATUS_ALLOC_FAILED;
    case kInvalid:
      return CUSPARSE_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED:
      return CUSPARSE_STATUS_NOT_SUPPORTED;
    case kTooSmall:
      return CUSPARSE_STATUS_INSUFFICIENT_RESOURCES;
    default:
      return CUSPARSE_STATUS_EXECUTION_FAILED;
  }
}

/// A plain structure behind a handle.
template <typename Kind>
struct Held : Object, Kind {
  explicit Held(const Kind& kind) : Kind(kind) {}
};

template <typename Kind>
void* Hold(const Kind& kind) {
  ++TheMachine().counters.sparse_creations;
  return Register(std::make_shared<Held<Kind>>(kind), &Counters::sparse_objects);
}

template <typename Kind>
std::shared_ptr<Kind> Lookup(const void* handle) {
  return Find<Held<Kind>>(handle);
}

/// For the functions that give something back. The real ones work on a lost device too.
inline cusparseStatus_t SparseDestroy(std::string_view function, const void* handle) {
  const CUresult status = Call(function, Needs::kNothing, [&] {
    FindInAnyContext<Object>(handle);
    Unregister(handle);
  });
  return status == CUDA_SUCCESS ? CUSPARSE_STATUS_SUCCESS : CUSPARSE_STATUS_INVALID_VALUE;
}

/// The memory of one call of a library.
class Operands {
 public:
  explicit Operands(std::string name) : work_{std::move(name)} {}

  /// Where it really is. What is written may overlap nothing else.
  std::span<std::byte> Locate(const void* address, size_t bytes, bool writes) {
    if (bytes == 0) {
      return {};
    }
    const auto number = reinterpret_cast<uint64_t>(address);
    Require(number % 256 == 0, kInvalid, "an operand of ", work_.name, " is not aligned to 256 bytes");
    const std::span located(Translate(number, bytes, writes, work_), bytes);
    for (const auto& [other, is_written] : located_) {
      Require(!(writes || is_written) || located.data() >= other.data() + other.size() ||
                  other.data() >= located.data() + bytes,
              kInvalid, "what ", work_.name, " writes overlaps another operand");
    }
    located_.emplace_back(located, writes);
    return located;
  }

  void Queue(CUstream stream, std::function<void()> run) {
    work_.run = std::move(run);
    Submit(FindStream(stream), std::move(work_));
  }

 private:
  Work work_;
  std::vector<std::pair<std::span<std::byte>, bool>> located_;
};

inline void Scribble(std::span<std::byte> workspace, std::byte with = std::byte{0xff}) {
  std::ranges::fill(workspace, with);
}

/// Reads alpha or beta.
template <typename T>
T ScalarAt(const void* pointer) {
  Require(pointer != nullptr && !IsDeviceAddress(reinterpret_cast<uint64_t>(pointer)), kInvalid,
          "alpha and beta must be on the host");
  return *static_cast<const T*>(pointer);
}

}  // namespace plait::stand_in
