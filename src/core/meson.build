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

if host_machine.cpu_family() == 'x86_64'
  library_parts += static_library('plait_digest_avx2', 'digest_avx2.cpp',
    include_directories: internal_includes,
    dependencies: library_dependencies,
    cpp_args: library_arguments + '-mavx2',
    gnu_symbol_visibility: 'inlineshidden',
    override_options: library_options,
    pic: true,
  )
endif
