# Linked whole, since nothing refers to the heap counter's operator new by name.
backend_harness = declare_dependency(
  link_whole: static_library('backend_harness',
    'array.cpp',
    'guarded_buffer.cpp',
    'harness.cpp',
    'heap_counter.cpp',
    'sweeps.cpp',
    dependencies: test_support,
    override_options: test_options,
  ),
  dependencies: test_support,
)

subdir('cpu')

operators_test = executable('operators_test',
  files(run_command('find', '.', '-name', 'cases_*.cpp', '-o', '-name', 'sweeps_*.cpp', check: true).stdout().split()),
  'operators_test.cpp',
  'subjects.cpp',
  link_with: cpu_tables,
  dependencies: backend_harness,
  override_options: test_options,
)
test('operators', operators_test, suite: 'backends', timeout: 600)
