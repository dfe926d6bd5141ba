library_sources += files(
  'allocations.cpp',
  'conversions.cpp',
  'ports.cpp',
)
cold_sources += files('builder.cpp', 'types.cpp')
