plan_test = executable('plan_test', 'control_flow_test.cpp', 'memory_planner_test.cpp', 'views_test.cpp',
  dependencies: test_support,
  override_options: test_options,
)
test('plan', plan_test, timeout: 120)
