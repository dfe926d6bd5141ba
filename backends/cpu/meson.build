library_sources += files(
  'attention.cpp',
  'backend.cpp',
  'channelwise.cpp',
  'conv.cpp',
  'conv_transpose.cpp',
  'copy.cpp',
  'cost_model.cpp',
  'elementwise.cpp',
  'fourier.cpp',
  'gather.cpp',
  'gemm.cpp',
  'indexing.cpp',
  'integer/conv.cpp',
  'integer/elementwise.cpp',
  'integer/gemm.cpp',
  'integer/matmul.cpp',
  'integer/pool.cpp',
  'integer/quantized.cpp',
  'integer/quantized_panels.cpp',
  'integer/taps.cpp',
  'matmul.cpp',
  'normalization.cpp',
  'pad.cpp',
  'paired.cpp',
  'patches.cpp',
  'plain_matmul.cpp',
  'planar_conv.cpp',
  'pooled_conv.cpp',
  'recurrent.cpp',
  'reduce.cpp',
  'resize.cpp',
  'sampling.cpp',
  'scalar.cpp',
  'scatter.cpp',
  'scatter_stretches.cpp',
  'series.cpp',
  'sparse/entries.cpp',
  'sparse/gemm.cpp',
  'sparse/products.cpp',
  'sparse/pruned.cpp',
  'sparse/pruned_or_plain.cpp',
  'sparse/pruned_weights.cpp',
  'sparse/scattered.cpp',
  'sparse/sparse.cpp',
  'suppression.cpp',
  'top_k.cpp',
  'weight_only.cpp',
  'window.cpp',
  'winograd.cpp',
  'workload.cpp',
)

cpu_vbmi_kernel_sources = files('kernels/pruned_integer.cpp')
cpu_integer_kernel_sources = cpu_vbmi_kernel_sources + files(
  'kernels/integer_depthwise.cpp',
  'kernels/integer_pack.cpp',
  'kernels/integer_product.cpp',
)
cpu_kernel_sources = cpu_integer_kernel_sources + files(
  'kernels/attention.cpp',
  'kernels/depthwise.cpp',
  'kernels/dots.cpp',
  'kernels/elementwise.cpp',
  'kernels/fourier.cpp',
  'kernels/half.cpp',
  'kernels/integer_elementwise.cpp',
  'kernels/integer_pool.cpp',
  'kernels/planar.cpp',
  'kernels/product.cpp',
  'kernels/pruned.cpp',
  'kernels/reduce.cpp',
  'kernels/sparse.cpp',
  'kernels/sparse_blocks.cpp',
  'kernels/sparse_columns.cpp',
  'kernels/sparse_rows.cpp',
  'kernels/sparse_rows_vector.cpp',
  'kernels/sparse_scatter.cpp',
  'kernels/sparse_two_of_four.cpp',
  'kernels/strip.cpp',
  'kernels/table.cpp',
  'kernels/transpose.cpp',
  'kernels/weight_only.cpp',
  'kernels/window.cpp',
  'kernels/winograd.cpp',
)

# The kernels fuse a product and a sum only where they say so. Square roots need not set errno, which lets them be
# vectors. Without exceptions, the objects have no personality routine to share with other code.
cpu_kernel_arguments = library_arguments + ['-ffp-contract=off', '-fno-math-errno', '-fno-exceptions']
# Where it knows which registers a callee keeps, GCC 12 can lose a vzeroupper, which slows all SSE code that follows.
cpu_kernel_arguments += cxx.get_supported_arguments('-fno-ipa-ra')
if get_option('b_sanitize') != 'none'
  cpu_kernel_arguments += '-DPLAIT_SANITIZED'
endif

cpu_isas = {'portable': ['-DPLAIT_VECTOR_WIDTH=4']}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-DPLAIT_VECTOR_WIDTH=8', '-mavx2', '-mfma']
  avx512 = ['-DPLAIT_VECTOR_WIDTH=16', '-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma']
  # VNNI changes the integer kernels alone. Its table is made beside that of the floats that it shares.
  cpu_isas += {
    'avx2': avx2 + '-DPLAIT_VNNI_NAMESPACE=avxvnni',
    'avxvnni': avx2 + '-mavxvnni',
    'avx512': avx512 + '-DPLAIT_VNNI_NAMESPACE=avx512vnni',
    'avx512vnni': avx512 + '-mavx512vnni',
    'avx512vbmi': avx512 + ['-mavx512vnni', '-mavx512vbmi'],
  }
elif host_machine.cpu_family() == 'aarch64'
  cpu_isas = {
    'portable': cpu_isas['portable'] + '-DPLAIT_VNNI_NAMESPACE=neondot',
    'neondot': cpu_isas['portable'] + '-march=armv8.2-a+dotprod',
  }
endif

cpu_kernel_libraries = {}
foreach isa, arguments : cpu_isas
  sources = isa.endswith('vnni') or isa == 'neondot' ? cpu_integer_kernel_sources : cpu_kernel_sources
  kernels = static_library('plait_kernels_' + isa,
    isa == 'avx512vbmi' ? cpu_vbmi_kernel_sources : sources,
    include_directories: internal_includes,
    cpp_args: cpu_kernel_arguments + arguments + ['-DPLAIT_ISA_NAMESPACE=' + isa],
    gnu_symbol_visibility: 'inlineshidden',
    override_options: library_options,
    pic: true,
  )
  cpu_kernel_libraries += {isa: kernels}
  library_parts += kernels
endforeach
