# Stand-ins for the driver and its libraries, which run on the host. They are for tests, and are never installed.
stand_in_folder = meson.current_build_dir()
stand_in_includes = include_directories('../../../..')
# A sanitizer cannot follow the fibers.
stand_in_options = ['optimization=2', 'b_sanitize=none']
# Like the real ones, they keep their state after dlclose.
stand_in_link_arguments = ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions']

stand_in_driver = shared_library('cuda',
  'compilers.cpp',
  'devices.cpp',
  'grid.cpp',
  'images.cpp',
  'machine.cpp',
  'memory.cpp',
  'modules.cpp',
  'streams.cpp',
  soversion: '1',
  include_directories: stand_in_includes,
  dependencies: [cuda_headers, threads, cxx.find_library('dl', required: false)],
  cpp_args: [
    '-DPLAIT_ROOT="@0@"'.format(meson.project_source_root()),
    '-DPLAIT_TOOLKIT="@0@"'.format(cuda_toolkit),
    # Clang's sanitizer would miss a misaligned copy of a whole vector.
    '-DPLAIT_HOST_COMPILER="@0@"'.format(cxx.get_id() == 'gcc' ? cxx.cmd_array()[-1] : 'g++'),
  ],
  link_args: stand_in_link_arguments,
  override_options: stand_in_options,
)
stand_in_products = static_library('stand_in_products', 'products.cpp',
  include_directories: stand_in_includes,
  dependencies: cuda_headers,
  override_options: ['optimization=3', 'b_sanitize=none'],
)
stand_in_libraries = [stand_in_driver]
foreach name, source : {'cublas': 'cublas.cpp', 'cublasLt': 'cublas_lt.cpp'}
  stand_in_libraries += shared_library(name, source,
    soversion: '13',
    include_directories: stand_in_includes,
    dependencies: cuda_headers,
    link_with: [stand_in_products, stand_in_driver],
    link_args: stand_in_link_arguments,
    override_options: stand_in_options,
  )
endforeach

stand_in_libraries += shared_library('cusparse', 'cusparse.cpp', 'cusparse_spgemm.cpp',
  soversion: '12',
  include_directories: stand_in_includes,
  dependencies: cuda_headers,
  link_with: stand_in_driver,
  link_args: stand_in_link_arguments,
  override_options: stand_in_options,
)
if has_cusparse_lt
  stand_in_libraries += shared_library('cusparseLt', 'cusparse_lt.cpp',
    soversion: '0',
    include_directories: stand_in_includes,
    dependencies: cusparse_lt_headers,
    link_with: stand_in_driver,
    link_args: stand_in_link_arguments,
    override_options: stand_in_options,
  )
endif

stand_in_environment = environment()
stand_in_environment.prepend('LD_LIBRARY_PATH', stand_in_folder)
stand_in_control = declare_dependency(
  link_with: stand_in_driver,
  include_directories: stand_in_includes,
  dependencies: cuda_headers,
)

stand_in_test = executable('stand_in_test', 'driver_test.cpp', 'kernels_test.cpp', 'products_test.cpp', 'rig.cpp',
  'sparse_test.cpp',
  link_with: [test_main] + stand_in_libraries,
  dependencies: [catch2, stand_in_control, threads, cxx.find_library('nvrtc', dirs: cuda_toolkit / 'lib64')],
  override_options: test_options,
)
test('the stand-in catches planted faults', stand_in_test, env: stand_in_environment, suite: 'cuda', timeout: 300)
