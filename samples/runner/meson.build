# Nothing here is hot, and CLI11 and the JSON library take minutes to optimise.
runner_options = ['optimization=0']
stb_headers = dependency('stb', include_type: 'system').partial_dependency(kwargs: headers_only)
runner_dependencies = [declare_dependency(include_directories: public_includes), threads, fmt, stb_headers]

# All that reads and writes files, apart so that the tests can link to it.
runner_io = static_library('runner_io',
  'distance.cpp',
  'elements.cpp',
  'files.cpp',
  'inputs.cpp',
  'matrices.cpp',
  'matrix_market.cpp',
  'npy.cpp',
  'onnx_tensor.cpp',
  'picture.cpp',
  'picture_input.cpp',
  'plan_drawing.cpp',
  'quantization.cpp',
  'stb_image.cpp',
  'text.cpp',
  dependencies: runner_dependencies,
)
runner_io_dep = declare_dependency(
  link_with: runner_io,
  dependencies: [runner_dependencies, dependency('nlohmann_json')],
)

runner_sources = files(
  'bench.cpp',
  'check.cpp',
  'command_line.cpp',
  'commands.cpp',
  'convert.cpp',
  'devices.cpp',
  'inspect.cpp',
  'main.cpp',
  'precompile.cpp',
  'run.cpp',
  'session.cpp',
  'summary.cpp',
)
