if not get_option('onnx')
  library_sources += files('left_out.cpp')
  subdir_done()
endif

cxx.has_header('protozero/pbf_reader.hpp', required: true)

library_sources += files('cuts.cpp', 'proto.cpp', 'tensor.cpp')
cold_sources += files(
  'external_data.cpp',
  'functions.cpp',
  'importer.cpp',
  'node.cpp',
  'operand.cpp',
  'ops/attention.cpp',
  'ops/control.cpp',
  'ops/convolution.cpp',
  'ops/custom.cpp',
  'ops/einsum.cpp',
  'ops/elementwise.cpp',
  'ops/formulas.cpp',
  'ops/indexing.cpp',
  'ops/linear_attention.cpp',
  'ops/loop.cpp',
  'ops/losses.cpp',
  'ops/microsoft/attention.cpp',
  'ops/microsoft/families.cpp',
  'ops/microsoft/fused.cpp',
  'ops/microsoft/group_query_attention.cpp',
  'ops/microsoft/quantized.cpp',
  'ops/microsoft/weight_only.cpp',
  'ops/movement.cpp',
  'ops/normalization.cpp',
  'ops/pools.cpp',
  'ops/products.cpp',
  'ops/quantization.cpp',
  'ops/recurrent.cpp',
  'ops/reductions.cpp',
  'ops/sampling.cpp',
  'ops/sequences.cpp',
  'ops/shapes.cpp',
  'ops/signal.cpp',
  'ops/sparse_products.cpp',
  'ops/split.cpp',
  'ops/trigonometry.cpp',
  'ops/window.cpp',
  'order.cpp',
  'port_quantization.cpp',
  'registry.cpp',
)
