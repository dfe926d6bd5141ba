# Only the Toolkit's headers are needed to build. Its libraries and the driver are loaded at run time.
cuda_toolkit = get_option('toolkit')
if cuda_toolkit == ''
  nvcc = find_program('nvcc', required: false)
  cuda_toolkit = nvcc.found() ? fs.parent(fs.parent(nvcc.full_path())) : '/usr/local/cuda'
endif
cuda_headers = declare_dependency(compile_args: '-isystem' + cuda_toolkit / 'include')

has_cuda = not get_option('cuda').disabled() and fs.exists(cuda_toolkit / 'include/cuda.h') and cxx.compiles('''
  #include <cublasLt.h>
  #include <cuda.h>
  #include <cusparse.h>
  #include <nvJitLink.h>
  #include <nvrtc.h>
  static_assert(CUDA_VERSION >= 13000);
  ''', dependencies: cuda_headers, name: 'the headers of CUDA 13')
has_cuda = get_option('cuda').require(has_cuda, error_message: 'no CUDA 13 Toolkit at ' + cuda_toolkit).allowed()
if not has_cuda
  subdir_done()
endif

# cuSPARSELt is no part of the Toolkit. Only the files that name it depend on where it is.
cusparse_lt_headers = declare_dependency(dependencies: cuda_headers,
  compile_args: get_option('cusparselt') == '' ? [] : ['-isystem' + get_option('cusparselt') / 'include'],
)
has_cusparse_lt = cxx.has_header('cusparseLt.h', dependencies: cusparse_lt_headers,
  required: get_option('cusparselt') != '',
)

toolchain_sources = files('driver.cpp', 'libraries.cpp')
subdir('toolchain')

cuda_toolchain = static_library('plait_cuda_toolchain', toolchain_sources,
  include_directories: internal_includes,
  dependencies: [cuda_headers] + library_dependencies,
  cpp_args: library_arguments + coverage_arguments,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: library_options,
  pic: true,
)

subdir('kernels')
embedded_kernels = custom_target(
  input: kernel_headers,
  output: 'kernel_headers.inc',
  command: [find_program('python3'), files('../../tools/embed_text.py'),
    '--root', meson.project_source_root(), '--output', '@OUTPUT@', '@INPUT@'],
)

cuda_backend = static_library('plait_cuda_backend',
  embedded_kernels,
  'attention.cpp',
  'backend.cpp',
  'blas.cpp',
  'concat.cpp',
  'context.cpp',
  'conv.cpp',
  'copy.cpp',
  'custom.cpp',
  'device.cpp',
  'direct_conv.cpp',
  'faults.cpp',
  'gather.cpp',
  'graph_cache.cpp',
  'kernel_source.cpp',
  'lines.cpp',
  'map.cpp',
  'matmul.cpp',
  'memory.cpp',
  'multiplier.cpp',
  'normalization.cpp',
  'packs.cpp',
  'pad.cpp',
  'plugin.cpp',
  'pool.cpp',
  'precompiler.cpp',
  'range.cpp',
  'reduce.cpp',
  'resize.cpp',
  'settings.cpp',
  'sparse/conversion.cpp',
  'sparse/cusparse.cpp',
  'sparse/index.cpp',
  'sparse/product.cpp',
  'sparse/spgemm.cpp',
  'sparse/values.cpp',
  'staging.cpp',
  'workload.cpp',
  include_directories: internal_includes,
  dependencies: [cuda_headers] + library_dependencies,
  cpp_args: library_arguments,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: library_options,
  pic: true,
)

cuda_structured = static_library('plait_cuda_structured',
  has_cusparse_lt ? 'sparse/cusparse_lt.cpp' : 'sparse/cusparse_lt_absent.cpp',
  include_directories: internal_includes,
  dependencies: [cusparse_lt_headers] + library_dependencies,
  cpp_args: library_arguments,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: library_options,
  pic: true,
)

# It takes what it needs of the library's code, so it serves a program that has the library linked in too.
cuda_plugin_arguments = {
  'link_whole': [cuda_backend, cuda_structured, cuda_toolchain],
  'link_with': plait_static,
  'dependencies': threads,
  'link_args': '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  'link_depends': files('exports.map'),
}
