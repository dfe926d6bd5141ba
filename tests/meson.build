catch2 = dependency('catch2')
test_includes = include_directories('.')
# Tests are many and run briefly, so they are built for a quick compile.
test_options = ['optimization=0']

test_main = static_library('test_main', 'support/main.cpp', dependencies: catch2, override_options: test_options)
test_support = declare_dependency(
  link_with: test_main,
  include_directories: test_includes,
  dependencies: [catch2, plait_internal],
)

subdir('core')
subdir('graph')
subdir('formats')
subdir('passes')
subdir('plan')
subdir('runtime')
subdir('backends')
subdir('samples')
