# These link to the shared library, as the samples do.
samples_test = executable('samples_test',
  'command_test.cpp',
  'inputs_test.cpp',
  'npy_test.cpp',
  'picture_test.cpp',
  'plan_drawing_test.cpp',
  'scratch.cpp',
  'text_test.cpp',
  link_with: test_main,
  include_directories: [test_includes, include_directories('../..')],
  dependencies: [catch2, runner_io_dep, plait_dep, dependency('stb')],
  override_options: test_options,
)
test('samples', samples_test,
  suite: 'samples',
  timeout: 300,
  depends: [runner, embed_sample],
  env: {
    'PLAIT_RUNNER': runner.full_path(),
    'PLAIT_EMBED_SAMPLE': embed_sample.full_path(),
    'PLAIT_DIGITS': meson.project_source_root() / 'samples/digits',
  },
)
