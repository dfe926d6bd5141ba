library_dependencies += dependency('libxxhash', include_type: 'system').partial_dependency(kwargs: headers_only)

library_sources += files(
  'attributes.cpp',
  'bytes.cpp',
  'digest.cpp',
  'element.cpp',
  'host_memory.cpp',
  'printable.cpp',
  'run_context.cpp',
  'sparse_parts.cpp',
  'strides.cpp',
  'tensor.cpp',
)
cold_sources += files('fail.cpp')
