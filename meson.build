project('plait', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: [
    'cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2', 'b_ndebug=true', 'b_staticpic=true',
  ],
)

fs = import('fs')
cxx = meson.get_compiler('cpp')
# Designated initializers that leave fields at their defaults are the house style.
add_project_arguments('-Wshadow', '-Wno-missing-field-initializers', language: 'cpp')
# GCC 12 sees overlapping copies in std::string's operator+, where there are none.
if cxx.get_id() == 'gcc' and cxx.version().version_compare('<13')
  add_project_arguments('-Wno-restrict', language: 'cpp')
endif

# Clang finds libstdc++ 12's own stable_sort() deprecated.
if not cxx.compiles('#include <algorithm>\nvoid Sort(int* x) { std::stable_sort(x, x + 2); }',
    args: ['-std=c++20', '-Werror=deprecated-declarations'], name: 'stable_sort() without a warning')
  add_project_arguments('-Wno-deprecated-declarations', language: 'cpp')
endif

threads = dependency('threads')
headers_only = {'compile_args': true, 'includes': true}
fmt = declare_dependency(
  dependencies: dependency('fmt', include_type: 'system').partial_dependency(kwargs: headers_only),
  compile_args: '-DFMT_HEADER_ONLY',
)

public_includes = include_directories('include')
internal_includes = include_directories('include', 'src', '.')

# Each folder adds to these.
library_sources = []
cold_sources = []  # those that run only in a load or a report, and on no weights, and so are built for size
library_dependencies = [fmt, threads]
library_parts = []  # static libraries that need compiler flags of their own

# A unique symbol would keep the library loaded after dlclose.
library_arguments = cxx.get_supported_arguments('-fno-gnu-unique')
# Another project's debug build does not mean to run models a hundred times slower.
optimization = get_option('optimization')
optimization = meson.is_subproject() and optimization in ['0', 'g', 'plain'] ? '2' : optimization
library_options = ['optimization=' + optimization]

# The fuzzers follow the branches of all but the kernels, which that would slow for little.
coverage_arguments = get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : []

subdir('src')
subdir('backends/ref')
if get_option('cpu')
  subdir('backends/cpu')
endif

library_parts += static_library('plait_cold', cold_sources,
  include_directories: internal_includes,
  dependencies: library_dependencies,
  cpp_args: library_arguments + coverage_arguments + ['-DPLAIT_VERSION="@0@"'.format(meson.project_version())],
  gnu_symbol_visibility: 'inlineshidden',
  override_options: optimization in ['2', '3'] ? 'optimization=s' : library_options,
  pic: true,
)
plait_static = static_library('plait', library_sources,
  include_directories: internal_includes,
  dependencies: library_dependencies,
  link_whole: library_parts,
  cpp_args: library_arguments + coverage_arguments,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: library_options,
  pic: true,
  install: not meson.is_subproject(),
)

# Symbols are bound at load, so that a real-time run never enters the dynamic linker.
bind_now = ['-Wl,-z,now']
# Packed relocations save 100 kB. The loader reads them from glibc 2.36 on.
has_packed_relocations = cxx.compiles('#include <features.h>\nstatic_assert(__GLIBC_PREREQ(2, 36));', name: 'glibc 2.36')
packed_relocations = has_packed_relocations ? cxx.get_supported_link_arguments('-Wl,-z,pack-relative-relocs') : []
version_parts = meson.project_version().split('.')
soversion = '0'  # That of the C interface.
exports = configure_file(input: 'src/exports.map.in', output: 'exports.map',
  configuration: {'MINOR_VERSION': version_parts[0] + '.' + version_parts[1]},
)
plait_shared = shared_library('plait',
  link_whole: plait_static,
  dependencies: threads,
  link_args: bind_now + packed_relocations +
    ['-Wl,--gc-sections', '-Wl,--version-script=' + meson.current_build_dir() / 'exports.map'],
  link_depends: exports,
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)

# What links the static library in exports none of it, so several copies can live in one process.
static_link_arguments = bind_now + ['-Wl,--exclude-libs,libplait.a']
plait_dep = declare_dependency(link_with: plait_shared, include_directories: public_includes, dependencies: threads)
plait_static_dep = declare_dependency(
  link_with: plait_static,
  include_directories: public_includes,
  dependencies: threads,
  link_args: static_link_arguments,
)
meson.override_dependency('plait', plait_dep)
meson.override_dependency('plait-static', plait_static_dep)
# For the tests, which reach what the shared library hides.
plait_internal = declare_dependency(dependencies: [plait_static_dep, fmt], include_directories: internal_includes)

subdir('backends/cuda')
if has_cuda
  # Declared here so that it is built beside the library, which looks for it there.
  cuda_plugin = shared_library('plait_cuda', kwargs: cuda_plugin_arguments, install: true)
endif

# Meson has fs.relative_to() only from 1.3 on.
relative_path = ['realpath', '--no-symlinks', '--canonicalize-missing', '--relative-to']
libraries_folder = get_option('prefix') / get_option('libdir')
has_runner = get_option('runner').disable_auto_if(meson.is_subproject()).allowed()
if has_runner
  subdir('samples/runner')
  from_binaries_to_libraries = run_command(
    relative_path, get_option('prefix') / get_option('bindir'), libraries_folder, check: true,
  ).stdout().strip()
  # Declared here so that the command is built at the top of the build folder.
  runner = executable('plait', runner_sources,
    dependencies: [runner_io_dep, plait_dep],
    override_options: runner_options,
    install: true,
    install_rpath: '$ORIGIN' / from_binaries_to_libraries,
  )
endif

if meson.is_subproject()
  subdir_done()
endif
subdir('packaging')

if get_option('python')
  assert(has_runner, 'The Python package includes the runner.')
  subdir('src/bindings/python')
  subdir('python/plait')
endif

if has_runner
  subdir('samples')
  subdir('bench')
endif
if get_option('tests')
  assert(has_runner and get_option('cpu') and get_option('onnx') and get_option('tflite'),
    'The tests need the runner, the cpu backend and both importers.')
  subdir('tests')
endif
