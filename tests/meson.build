catch2 = dependency('catch2')
test_includes = include_directories('.')
# Tests are many and run briefly, so they are built for a quick compile.
test_options = ['optimization=0']
# But not the loops that feed every case.
busy_test_options = ['optimization=1']

test_main = static_library('test_main', 'support/main.cpp', dependencies: catch2, override_options: test_options)
test_networks = static_library('test_networks', 'support/mock_backend.cpp', 'support/network.cpp', 'support/rig.cpp',
  include_directories: test_includes,
  dependencies: plait_internal,
)
test_support = declare_dependency(
  link_with: [test_main, test_networks],
  include_directories: test_includes,
  dependencies: [catch2, plait_internal],
)
# Linked whole, since nothing refers to its operator new by name.
heap_counter = declare_dependency(
  link_whole: static_library('heap_counter', 'support/heap_counter.cpp',
    include_directories: test_includes,
    override_options: busy_test_options,
  ),
)

subdir('core')
subdir('graph')
subdir('sparse')
subdir('formats')
subdir('passes')
subdir('plan')
subdir('runtime')
subdir('backends')
subdir('samples')
subdir('bindings')
subdir('compatibility')
subdir('faults')
subdir('install')
subdir('fuzz')
if get_option('python')
  subdir('python')
  subdir('docs')
endif

list_operators = executable('list_operators', '../tools/list_operators.cpp', tflite_schema,
  dependencies: [plait_internal, format_dependencies],
  override_options: test_options,
)
test('the list of ONNX operators is current', find_program('sh'),
  args: ['-c', '"$0" | diff "$1" -', list_operators, files('../docs/onnx-operators.md')],
  suite: 'formats',
)
test('the list of TFLite operators is current', find_program('sh'),
  args: ['-c', '"$0" tflite | diff "$1" -', list_operators, files('../docs/tflite-operators.md')],
  suite: 'formats',
)
