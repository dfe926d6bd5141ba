library_sources += files(
  'composites.cpp',
  'constant_folder.cpp',
  'dead_code.cpp',
  'epilogues.cpp',
  'fold.cpp',
  'passes.cpp',
  'rewriter.cpp',
  'rule.cpp',
  'schedule.cpp',
  'share.cpp',
  'simplify.cpp',
  'transposes.cpp',
)
