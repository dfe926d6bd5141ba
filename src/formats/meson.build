# It is used through its headers alone, so the library does not link to it.
format_dependencies = [dependency('flatbuffers', include_type: 'system').partial_dependency(kwargs: headers_only)]
library_dependencies += format_dependencies
compile_schema = [find_program('flatc', native: true), '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@']

plait_schema = custom_target(input: '../../schemas/plait.fbs', output: 'plait_generated.h', command: compile_schema)
library_sources += plait_schema
cold_sources += plait_schema
library_sources += files(
  'native/container.cpp',
  'native/masked.cpp',
)
cold_sources += files(
  'compose/emitter.cpp',
  'compose/formulas.cpp',
  'compose/refusals.cpp',
  'compose/sizes.cpp',
  'compose/unique.cpp',
  'detect.cpp',
  'file_pieces.cpp',
  'model_io.cpp',
  'native/reader.cpp',
  'native/writer.cpp',
  'state_file.cpp',
)

subdir('onnx')
subdir('tflite')
