runtime_test = executable('runtime_test',
  'device_test.cpp', 'execute_test.cpp', 'memory_test.cpp', 'random_graph_test.cpp', 'weight_cache_test.cpp',
  dependencies: test_support,
  override_options: test_options,
)
test('runtime', runtime_test, timeout: 300)

# tools/test runs this suite under ThreadSanitizer too.
concurrency_test = executable('concurrency_test',
  'allocation_test.cpp', 'budget_test.cpp', 'chain_test.cpp', 'concurrency_test.cpp', 'device_traffic_test.cpp',
  'manager_test.cpp', 'own_state_test.cpp', 'state_test.cpp', 'threadpool_test.cpp', 'threads_test.cpp',
  dependencies: test_support,
  override_options: test_options,
)
test('concurrency', concurrency_test, suite: 'concurrency', timeout: 300)
test('traffic', traffic, args: ['--requests', '3000', '--swaps', '10', '--no-resident'], suite: 'concurrency', timeout: 300)

# Apart, since it replaces operator new.
test('profile', executable('profile_test', 'profile_test.cpp',
  dependencies: [test_support, heap_counter, dependency('nlohmann_json')],
  override_options: test_options,
), suite: 'concurrency')

# These watch the whole process, which a sanitizer's own allocations, system calls and symbols would disturb.
if get_option('b_sanitize') == 'none'
  dl = cxx.find_library('dl', required: false)
  guests = []
  guest_paths = {}
  foreach name, library : {'shared': plait_dep, 'first': plait_static_dep, 'second': plait_static_dep}
    guests += shared_module('guest_' + name, 'guest_plugin.cpp',
      dependencies: library,
      gnu_symbol_visibility: 'inlineshidden',
      cpp_args: library_arguments,
    )
    guest_paths += {'PLAIT_GUEST_' + name.to_upper(): guests[-1].full_path()}
  endforeach
  process_test = executable('process_test', 'guest_test.cpp', 'real_time_test.cpp', 'resident_test.cpp',
    dependencies: [test_support, dl],
    override_options: test_options,
  )
  test('process', process_test, env: guest_paths, depends: guests, timeout: 300)
  test('symbols', find_program('check_symbols'), args: plait_shared)
endif
