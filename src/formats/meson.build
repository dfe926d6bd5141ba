plait_schema = custom_target('plait_schema',
  input: meson.project_source_root() / 'schemas/plait.fbs',
  output: 'plait_generated.h',
  command: [find_program('flatc', native: true), '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@'],
)

# All three are used through their headers alone, so the library links to none of them.
cxx.has_header('protozero/pbf_reader.hpp', required: true)
format_dependencies = [
  dependency('flatbuffers').partial_dependency(includes: true),
  dependency('libxxhash').partial_dependency(includes: true),
]
library_dependencies += format_dependencies

library_sources += plait_schema
library_sources += files(run_command('find', '.', '-name', '*.cpp', check: true).stdout().split())
