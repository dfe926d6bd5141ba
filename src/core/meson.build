library_sources += files(
  'attributes.cpp',
  'bytes.cpp',
  'element.cpp',
  'fail.cpp',
  'host_memory.cpp',
  'run_context.cpp',
  'strides.cpp',
  'tensor.cpp',
)
