/// What the driver and a kernel compiled for the host know of each other. It includes nothing, for speed.
#pragma once

namespace plait::stand_in {

struct Index {
  unsigned x, y, z;
};

enum class KernelFault { kMisaligned, kOutsideArray, kTrap };

/// Each module has one, which the driver fills in before it runs a thread.
struct KernelState {
  Index thread, block, block_size, grid_size;
  void (*barrier)(int line);
  /// Waits for the lanes in `mask`, and returns the value that lane `source` gave.
  unsigned long long (*exchange)(unsigned mask, unsigned long long value, unsigned source);
  void (*fault)(KernelFault fault);
};

/// A module exports one for each kernel, as `plait_entry_NAME`.
struct KernelEntry {
  void (*run)(const void* parameter);
  unsigned long parameter_size;
  void (*clear_padding)(void* parameter);
};

}  // namespace plait::stand_in
