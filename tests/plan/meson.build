plan_test = executable('plan_test',
  '../formats/onnx_writer.cpp',
  'control_flow_test.cpp',
  'depth_test.cpp',
  'memory_planner_test.cpp',
  'views_test.cpp',
  'width_test.cpp',
  dependencies: [test_support, format_dependencies],
  override_options: test_options,
)
test('plan', plan_test, timeout: 120)
