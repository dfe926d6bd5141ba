subdir('stand_in')
subdir('toolchain')

old_plugin = shared_module('old_plugin', 'old_plugin.cpp', include_directories: public_includes)
cuda_variables = {
  'CUDA_HOME': cuda_toolkit,
  'LD_LIBRARY_PATH': stand_in_folder,
  'PLAIT_TEST_STAND_IN': stand_in_folder,
  'PLAIT_TEST_PLUGINS': meson.project_build_root(),
  'PLAIT_TEST_CUSPARSELT': has_cusparse_lt ? 'yes' : '',
  'PLAIT_TEST_SNAKE': meson.project_source_root() / 'samples/custom_operator/snake.cu',
  'PLAIT_TEST_OLD_PLUGIN': old_plugin.full_path(),
}
on_stand_in = {'depends': [cuda_plugin, old_plugin] + stand_in_libraries, 'suite': 'cuda', 'timeout': 1800}
cuda_setup = declare_dependency(
  link_with: static_library('cuda_setup', 'models.cpp', 'setup.cpp', 'sparse_models.cpp',
    dependencies: test_support,
    override_options: test_options,
  ),
  dependencies: test_support,
)

# These two run on a GPU too; see tools/gpu-check.
cuda_operators_test = executable('cuda_operators_test', 'subjects.cpp',
  dependencies: [operator_suite, cuda_setup],
  override_options: test_options,
)
cuda_networks_test = executable('cuda_networks_test', 'networks_test.cpp', 'sparse_networks_test.cpp',
  dependencies: cuda_setup,
  override_options: test_options,
)
# The stand-in takes only what the real toolchain has compiled for its capability.
foreach capability : get_option('b_sanitize') == 'none' ? ['80', '90'] : ['90']
  variables = cuda_variables + {'PLAIT_STAND_IN_CAPABILITY': capability}
  test('operators on the stand-in, sm_' + capability, cuda_operators_test,
    env: variables,
    # It is the longest. The other comes later, and finds the stand-in's kernels compiled.
    priority: capability == '90' ? 2 : 0,
    kwargs: on_stand_in,
  )
  test('networks on the stand-in, sm_' + capability, cuda_networks_test, env: variables, kwargs: on_stand_in)
endforeach

if get_option('b_sanitize') == 'thread'
  test('networks on the stand-in, from threads', cuda_networks_test,
    args: '*four threads,a pool*',
    env: cuda_variables,
    kwargs: on_stand_in + {'suite': 'concurrency'},
  )
endif

cuda_backend_test = executable('cuda_backend_test', 'custom_test.cpp', 'faults_test.cpp', 'names_test.cpp',
  'plugin_test.cpp', 'sparse_test.cpp', 'streams_test.cpp',
  link_with: cuda_toolchain,
  dependencies: [cuda_setup, stand_in_control],
  override_options: test_options,
)
test('the backend on the stand-in', cuda_backend_test, env: cuda_variables, kwargs: on_stand_in)

static_library('kernels_on_host', 'kernels_on_host.cpp',
  include_directories: stand_in_includes,
  cpp_args: ['-Wno-unknown-pragmas', '-fno-exceptions'],  # As the stand-in compiles them.
  override_options: test_options,
)
