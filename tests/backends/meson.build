backend_harness = declare_dependency(
  link_with: static_library('backend_harness',
    'array.cpp',
    'device_mirror.cpp',
    'guarded_buffer.cpp',
    'harness.cpp',
    'sparse_matrix.cpp',
    'sweeps.cpp',
    'upper_halves.cpp',
    dependencies: test_support,
    override_options: busy_test_options,
  ),
  dependencies: [test_support, heap_counter],
)

subdir('cpu')

# A program needs this and an AllSubjects().
operator_suite = declare_dependency(
  link_whole: static_library('operator_suite',
    'cases_elementwise.cpp',
    'cases_errors.cpp',
    'cases_fused.cpp',
    'cases_indexing.cpp',
    'cases_integer.cpp',
    'cases_movement.cpp',
    'cases_products.cpp',
    'cases_pruned.cpp',
    'cases_quantization.cpp',
    'cases_reductions.cpp',
    'cases_sampling.cpp',
    'cases_sparse.cpp',
    'cases_weight_only.cpp',
    'cases_windows.cpp',
    'operators_test.cpp',
    'sweeps_fused.cpp',
    'sweeps_indexing.cpp',
    'sweeps_lines.cpp',
    'sweeps_places.cpp',
    'sweeps_pruned.cpp',
    'sweeps_quantization.cpp',
    'sweeps_sparse.cpp',
    'sweeps_weight_only.cpp',
    dependencies: test_support,
    override_options: test_options,
  ),
  dependencies: backend_harness,
)

operators_test = executable('operators_test', 'subjects.cpp',
  link_with: cpu_tables,
  dependencies: operator_suite,
  override_options: test_options,
)
test('operators', operators_test, suite: 'backends', timeout: 600, priority: 1)

plugin_operators_test = executable('plugin_operators_test', 'plugin_subjects.cpp',
  dependencies: operator_suite,
  override_options: test_options,
)

if has_cuda
  subdir('cuda')
else
  test('cuda', find_program('sh'), args: ['-c', 'echo "skipped: the cuda backend, which is not built"; exit 77'], suite: 'cuda')
endif
