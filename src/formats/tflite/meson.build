if not get_option('tflite')
  library_sources += files('left_out.cpp')
  subdir_done()
endif

tflite_schema = custom_target(input: '../../../schemas/tflite.fbs', output: 'tflite_generated.h', command: compile_schema)

library_sources += tflite_schema
cold_sources += tflite_schema
library_sources += files('sparse.cpp', 'tensor.cpp')
cold_sources += files(
  'custom_options.cpp',
  'file.cpp',
  'importer.cpp',
  'node.cpp',
  'ops/activations.cpp',
  'ops/arithmetic.cpp',
  'ops/control.cpp',
  'ops/custom.cpp',
  'ops/detection.cpp',
  'ops/fixed_point.cpp',
  'ops/indexing.cpp',
  'ops/integer_lstm.cpp',
  'ops/lstm.cpp',
  'ops/mediapipe.cpp',
  'ops/movement.cpp',
  'ops/products.cpp',
  'ops/recurrent.cpp',
  'ops/reductions.cpp',
  'ops/rnn.cpp',
  'ops/shapes.cpp',
  'ops/signal.cpp',
  'ops/slices.cpp',
  'ops/spatial.cpp',
  'ops/suppression.cpp',
  'ops/windows.cpp',
  'registry.cpp',
  'variables.cpp',
)
