compatibility_fixtures = declare_dependency(
  link_with: static_library('compatibility_fixtures', 'fixture.cpp',
    cpp_args: '-DPLAIT_FIXTURES="@0@"'.format(meson.current_source_dir()),
    dependencies: test_support,
    override_options: test_options,
  ),
  dependencies: test_support,
)

compatibility_test = executable('compatibility_test', 'compatibility_test.cpp',
  dependencies: compatibility_fixtures,
  override_options: test_options,
)
test('files of earlier releases', compatibility_test, suite: 'formats')
