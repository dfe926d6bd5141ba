# Built here too, so that the linters see it.
shared_module('skeleton', '../../samples/backend/skeleton.cpp', dependencies: plait_dep, override_options: test_options)

# Other programs could not link to a library that has a sanitizer, or is for another machine.
if get_option('b_sanitize') == 'none' and not meson.is_cross_build()
  test('an installed tree', find_program('check-tree'),
    args: meson.project_build_root(),
    env: {'PLAIT_TEST_SUITE': plugin_operators_test.full_path()},
    depends: [runner, plait_static, plugin_operators_test],
    suite: 'install',
    timeout: 900,
  )
endif
