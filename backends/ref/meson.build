library_sources += files(
  'activation.cpp',
  'backend.cpp',
  'elementwise.cpp',
  'movement.cpp',
  'products.cpp',
  'reductions.cpp',
  'walk.cpp',
  'windows.cpp',
)
