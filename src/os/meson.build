library_sources += files(
  'file.cpp',
  'float_mode.cpp',
  'pages.cpp',
)
