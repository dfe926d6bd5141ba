# Unoptimised, it emits every inline function that it uses, which makes it the hardest case for the symbol check.
stand_in_kernels = static_library('stand_in_kernels', cpu_kernel_sources,
  include_directories: internal_includes,
  # Vectors this wide are passed differently with AVX-512, which does not matter inside one namespace.
  cpp_args: cpu_kernel_arguments + ['-DPLAIT_VECTOR_WIDTH=16', '-DPLAIT_ISA_NAMESPACE=stand_in',
                                    '-DPLAIT_STAND_IN_VNNI', '-Wno-psabi'],
  override_options: test_options,
)

cpu_tables = static_library('cpu_tables', 'tables.cpp',
  link_with: stand_in_kernels,
  dependencies: test_support,
  override_options: test_options,
)

cpu_test = executable('cpu_test',
  'backend_test.cpp',
  'kernels_test.cpp',
  'math_test.cpp',
  'paired_test.cpp',
  'probe.cpp',
  'pooled_conv_test.cpp',
  'products_test.cpp',
  'sparse_test.cpp',
  'weight_only_test.cpp',
  'winograd_test.cpp',
  link_with: cpu_tables,
  dependencies: backend_harness,
  override_options: test_options,
)
test('cpu', cpu_test, suite: 'backends', timeout: 600)

# A sanitizer adds symbols of its own.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif
check_symbols = find_program('check_symbols.sh')
nm = find_program('nm').full_path()
foreach isa, kernels : cpu_kernel_libraries + {'stand_in': stand_in_kernels}
  test('cpu symbols of ' + isa, check_symbols, args: [nm, kernels, isa], suite: 'backends')
endforeach
test('cpu symbol check sees foreign symbols', check_symbols,
  args: [nm, stand_in_kernels, 'portable'],
  should_fail: true,
  suite: 'backends',
)
