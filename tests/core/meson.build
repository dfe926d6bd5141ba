test('core', executable('core_test', 'core_test.cpp', dependencies: test_support, override_options: test_options))

# Apart, since it replaces operator new.
test('profile', executable('profile_test', 'profile_test.cpp', '../support/heap_counter.cpp',
  dependencies: [test_support, dependency('nlohmann_json')],
  override_options: test_options,
))
