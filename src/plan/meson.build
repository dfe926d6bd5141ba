library_sources += files(
  'arena_layout.cpp',
  'crowded_planner.cpp',
  'memory_planner.cpp',
  'node_planner.cpp',
  'planner.cpp',
  'segment.cpp',
  'segment_writer.cpp',
  'shape_hints.cpp',
)
