library_sources += files(
  'float_mode.cpp',
  'pages.cpp',
)
