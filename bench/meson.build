traffic = executable('traffic', 'traffic.cpp',
  dependencies: [plait_dep, fmt, dependency('CLI11')],
  build_by_default: get_option('tests'),
)
executable('driver', 'driver.cpp',
  dependencies: [plait_dep, dependency('nlohmann_json')],
  build_by_default: false,
)
executable('scale_driver', 'scale_driver.cpp',
  dependencies: [plait_dep, dependency('nlohmann_json'), dependency('threads')],
  build_by_default: false,
)
executable('soak', 'soak.cpp', dependencies: [plait_dep, fmt, dependency('CLI11')], build_by_default: false)
executable('fit_prices', 'fit_prices.cpp', dependencies: plait_internal, build_by_default: false)
executable('gpu_latency', 'gpu_latency.cpp', dependencies: plait_dep, build_by_default: false)
