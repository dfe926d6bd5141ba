library_sources += files(
  'allocation.cpp',
  'executor.cpp',
  'handle.cpp',
  'network.cpp',
  'partition.cpp',
  'plan_cache.cpp',
  'runtime.cpp',
  'signature.cpp',
  'weight_store.cpp',
  'working_memory.cpp',
)
