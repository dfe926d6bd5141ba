python_test_environment = {
  'PYTHONPATH': meson.project_build_root() / 'python',
  'PYTHONDONTWRITEBYTECODE': '1',
  'PLAIT_COMMAND': runner.full_path(),
}
test('python', python,
  args: ['-m', 'pytest', '--quiet', '-rs'],
  workdir: meson.project_source_root(),
  env: python_test_environment,
  depends: [runner, package_targets],
  suite: 'python',
  priority: 1,
  timeout: 1200,
)
