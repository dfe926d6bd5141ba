# A run's conversions are a few copies, and each would be slower for being built for size.
library_sources += files('tensors.cpp')
cold_sources += files(
  'allocation.cpp',
  'arguments.cpp',
  'execute.cpp',
  'handle.cpp',
  'network.cpp',
  'parcel.cpp',
  'pool.cpp',
  'runtime.cpp',
  'status.cpp',
)
