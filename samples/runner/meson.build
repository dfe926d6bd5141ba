# Includes point one way: text <- tensors <- files <- inputs <- commands <- main.cpp.

# Nothing here is hot, and CLI11 and the JSON library take minutes to optimise.
runner_options = ['optimization=0']
stb_headers = dependency('stb', include_type: 'system').partial_dependency(kwargs: headers_only)
runner_includes = declare_dependency(include_directories: [public_includes, include_directories('.')])
runner_dependencies = [runner_includes, threads, fmt, stb_headers]

# All that reads and writes files, apart so that the tests and the fuzzers can link to it.
runner_io = static_library('runner_io',
  'files/disk.cpp',
  'files/exif.cpp',
  'files/label_headings.cpp',
  'files/label_numbering.cpp',
  'files/labels.cpp',
  'files/matrix_market.cpp',
  'files/names.cpp',
  'files/npy.cpp',
  'files/number_table.cpp',
  'files/onnx_tensor.cpp',
  'files/picture.cpp',
  'files/plan_drawing.cpp',
  'files/png.cpp',
  'files/stb_image.cpp',
  'files/text_tensor.cpp',
  'inputs/decode.cpp',
  'inputs/inputs.cpp',
  'inputs/picture_input.cpp',
  'inputs/shapes.cpp',
  'inputs/slot.cpp',
  'inputs/sources.cpp',
  'tensors/distance.cpp',
  'tensors/elements.cpp',
  'tensors/matrices.cpp',
  'tensors/quantization.cpp',
  'text/format.cpp',
  'text/lines.cpp',
  'text/parse.cpp',
  'text/print.cpp',
  dependencies: runner_dependencies,
  cpp_args: coverage_arguments,
)
runner_io_dep = declare_dependency(
  link_with: runner_io,
  dependencies: [runner_dependencies, dependency('nlohmann_json')],
)

runner_sources = files(
  'command_line.cpp',
  'commands/bench.cpp',
  'commands/check.cpp',
  'commands/convert.cpp',
  'commands/devices.cpp',
  'commands/inspect.cpp',
  'commands/precompile.cpp',
  'commands/report.cpp',
  'commands/run.cpp',
  'commands/session.cpp',
  'commands/summary.cpp',
  'main.cpp',
)
