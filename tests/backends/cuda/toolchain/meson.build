toolchain_test_support = declare_dependency(
  link_with: cuda_toolchain,
  compile_args: '-DPLAIT_TOOLKIT="@0@"'.format(cuda_toolkit),
  dependencies: [test_support, cuda_headers],
)

# Without these the project still builds, and the test of AMD bundles fails.
clang = find_program('clang-14', 'clang', required: false)
bundler = find_program('clang-offload-bundler-14', 'clang-offload-bundler', required: false)

toolchain_test = executable('toolchain_test',
  'bundle_test.cpp',
  'cache_test.cpp',
  'compile_test.cpp',
  'guest_test.cpp',
  cpp_args: [
    '-DPLAIT_CLANG="@0@"'.format(clang.found() ? clang.full_path() : 'clang'),
    '-DPLAIT_BUNDLER="@0@"'.format(bundler.found() ? bundler.full_path() : 'clang-offload-bundler'),
  ],
  dependencies: toolchain_test_support,
  override_options: test_options,
)
with_toolkit = {'env': {'CUDA_HOME': cuda_toolkit}, 'timeout': 300}
test('toolchain', toolchain_test, args: '~[threads]~[.]', suite: 'cuda', kwargs: with_toolkit)
test('toolchain from threads', toolchain_test, args: '[threads]', suite: ['cuda', 'concurrency'], kwargs: with_toolkit)

toolchain_driver_test = executable('toolchain_driver_test', 'driver_test.cpp',
  dependencies: [toolchain_test_support, stand_in_control],
  override_options: test_options,
)
test('toolchain on the stand-in', toolchain_driver_test,
  env: {'CUDA_HOME': cuda_toolkit, 'LD_LIBRARY_PATH': stand_in_folder},
  suite: 'cuda',
  timeout: 300,
)
