c_rig = static_library('c_rig', 'c_rig.cpp', dependencies: test_support, override_options: test_options)

c_test = executable('c_test', 'c_handle_test.cpp', 'c_network_test.cpp', 'c_serving_test.cpp',
  link_with: c_rig,
  dependencies: test_support,
  override_options: test_options,
)
test('C interface', c_test, suite: ['bindings', 'concurrency'], timeout: 300)

# Apart, since it replaces operator new.
c_faults_test = executable('c_faults_test', 'c_faults_test.cpp',
  cpp_args: '-DPLAIT_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  link_with: c_rig,
  dependencies: [test_support, heap_counter],
  override_options: test_options,
)
test('C interface under faults', c_faults_test, suite: 'bindings', timeout: 300)

digits_model = files('../../samples/digits/digits.onnx')
test('the C sample names its drawings', find_program('sh'),
  args: ['-c', 'digits=$("$0" "$1") && test "$(echo $digits)" = "1 4 7 0"', embed_c_sample, digits_model],
  suite: 'bindings',
)

guide = custom_target('guide.h',
  input: '../../docs/c.md',
  output: 'guide.h',
  command: ['sed', '-n', '/^```c$/,/^```$/{/^```/!p}', '@INPUT@'],
  capture: true,
)
guide_test = executable('guide_test', 'guide_test.c', guide, dependencies: plait_dep, override_options: strict_c)
test('the code of the C guide', guide_test, args: digits_model, suite: 'bindings')

test('plait.h is strict C++ too', find_program('env'),
  args: cxx.cmd_array() + ['-xc++', '-std=c++11', '-Wall', '-Wextra', '-pedantic', '-Werror', '-fsyntax-only']
    + files('../../include/plait/plait.h'),
  suite: 'bindings',
)
