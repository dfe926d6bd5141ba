test('the code and the reference in the docs', python,
  args: ['-m', 'pytest', '--quiet', 'tests/docs'],
  workdir: meson.project_source_root(),
  env: python_test_environment + {'CXX': ' '.join(cxx.cmd_array())},
  depends: package_targets,
  suite: 'docs',
  timeout: 600,
)
