library_sources += files(run_command('find', '.', '-maxdepth', '1', '-name', '*.cpp', check: true).stdout().split())

cpu_kernel_sources = files(run_command('find', 'kernels', '-name', '*.cpp', check: true).stdout().split())

# The kernels fuse a product and a sum only where they say so. Square roots need not set errno, which lets them be
# vectors. Without exceptions, the objects have no personality routine to share with other code.
cpu_kernel_arguments = library_arguments + ['-ffp-contract=off', '-fno-math-errno', '-fno-exceptions']

cpu_isas = {'portable': ['-DPLAIT_VECTOR_WIDTH=4']}
if host_machine.cpu_family() == 'x86_64'
  cpu_isas += {
    'avx2': ['-DPLAIT_VECTOR_WIDTH=8', '-mavx2', '-mfma'],
    'avx512': ['-DPLAIT_VECTOR_WIDTH=16', '-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma'],
  }
endif

cpu_kernel_libraries = {}
foreach isa, arguments : cpu_isas
  kernels = static_library('plait_kernels_' + isa, cpu_kernel_sources,
    include_directories: internal_includes,
    cpp_args: cpu_kernel_arguments + arguments + ['-DPLAIT_ISA_NAMESPACE=' + isa],
    gnu_symbol_visibility: 'inlineshidden',
  )
  cpu_kernel_libraries += {isa: kernels}
  library_parts += kernels
endforeach
