/// What tests can ask of the stand-in driver, and make it do. The stand-in is a libcuda.so.1 that runs
/// kernels on the host: it checks indexing, ordering and lifetimes, and says nothing of a real GPU. All of
/// these may be called from any thread.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <cuda.h>

namespace plait::stand_in {

/// The rules broken since the last call. Each was also printed, and made a call fail.
std::vector<std::string> TakeViolations();

/// Sums over all devices.
struct Counters {
  // What is held now.
  size_t device_bytes = 0;  ///< As cuMemGetInfo sees it, so with what pools keep.
  size_t pinned_bytes = 0;
  size_t contexts = 0;
  size_t streams = 0;
  size_t events = 0;
  size_t graph_executables = 0;
  size_t modules = 0;
  size_t pools = 0;
  size_t blas_handles = 0;
  size_t sparse_objects = 0;  ///< The handles, descriptors and plans of cuSPARSE and cuSPARSELt.

  // What has been asked for since the process began. A call that is captured counts once, when it is made.
  size_t init_calls = 0;   ///< NVRTC and nvJitLink call cuInit too.
  size_t allocations = 0;  ///< Of device memory.
  size_t pinned_allocations = 0;
  size_t memory_requests = 0;  ///< For either, with those that were refused.
  size_t module_loads = 0;
  size_t kernel_launches = 0;
  size_t products = 0;
  size_t sparse_creations = 0;  ///< Of what `sparse_objects` counts.
  size_t sparse_products = 0;
  size_t structured_products = 0;
  size_t graph_launches = 0;
  size_t graph_instantiations = 0;
  size_t uploads = 0;
  size_t uploaded_bytes = 0;
  size_t downloads = 0;
  size_t downloaded_bytes = 0;
  size_t host_waits = 0;  ///< Also those of cuMemFree, cuMemFreeHost and downloads to pageable memory.
};
Counters ReadCounters();

/// Each of the first four starts from the environment variable beside it, if that is set.
struct Settings {
  int driver_version = CUDA_VERSION;  ///< PLAIT_STAND_IN_DRIVER_VERSION
  int capability = 90;                ///< PLAIT_STAND_IN_CAPABILITY
  int device_count = 2;               ///< PLAIT_STAND_IN_DEVICE_COUNT, at most 8
  size_t capacity = size_t{8} << 30;  ///< PLAIT_STAND_IN_CAPACITY, in bytes, of each device
  bool pools = true;
  bool lt_has_algorithm = true;
  bool lt_relu_drops_nan = false;
  /// The workspace that cuSPARSE needs for each entry, or for each scalar product of SpGEMM.
  size_t sparse_workspace_rate = 16;
  bool structured_takes_device = true;
  bool structured_is_newer = false;  ///< Than its header.
};
Settings ReadSettings();
void Configure(const Settings& settings);
/// Restores the first settings, and cancels FailCall and RefuseMemory.
void ResetSettings();

/// Makes the `nth` next call of `function` fail, counting from 1. The name has no "_v2". No name means any
/// function but those that give something back (Free, Destroy, Release, Unload, Pop), and Push, which they
/// need and which fails only for a context that is gone. A library gives its nearest status. A sticky status
/// does not stick: see LoseDevice.
void FailCall(const std::string& function, size_t nth, CUresult status);
/// Whether that call is still to come.
bool FailureIsPending();

/// There is no device or pinned memory while Counters::memory_requests is from `first` to before `end`.
void RefuseMemory(size_t first, size_t end);
/// Whether this thread is inside the driver or one of its libraries, whose heap is not the caller's.
bool IsInsideCall();

/// The device's context drops its work and answers with `status`, until its last release.
void LoseDevice(int device, CUresult status = CUDA_ERROR_ILLEGAL_ADDRESS);

}  // namespace plait::stand_in
