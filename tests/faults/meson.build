fault_sweeps = declare_dependency(
  link_with: static_library('fault_sweeps', 'scenarios.cpp', 'sweep.cpp',
    dependencies: test_support,
    override_options: busy_test_options,
  ),
  dependencies: [test_support, heap_counter],
)

faults_test = executable('faults_test', tflite_schema,
  'files_test.cpp', 'memory_test.cpp', 'model_files.cpp', 'threads_test.cpp', '../formats/onnx_writer.cpp',
  dependencies: [fault_sweeps, compatibility_fixtures, format_dependencies],
  override_options: test_options,
)
test('faults', faults_test, suite: 'faults', timeout: 600)

if has_cuda
  cuda_faults_test = executable('cuda_faults_test', 'cuda_test.cpp',
    dependencies: [fault_sweeps, cuda_setup, stand_in_control],
    override_options: test_options,
  )
  test('faults on the stand-in', cuda_faults_test, env: cuda_variables, kwargs: on_stand_in)
endif
