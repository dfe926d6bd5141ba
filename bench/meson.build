executable('driver', 'driver.cpp',
  dependencies: [plait_dep, dependency('nlohmann_json')],
  build_by_default: false,
)
