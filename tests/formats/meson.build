formats_test = executable('formats_test',
  plait_schema,
  'native_test.cpp',
  'onnx_graph_test.cpp',
  'onnx_models_test.cpp',
  'onnx_ops_test.cpp',
  'onnx_writer.cpp',
  'read_test.cpp',
  'run.cpp',
  dependencies: [test_support, format_dependencies],
  override_options: test_options,
)
test('formats', formats_test, timeout: 300)
