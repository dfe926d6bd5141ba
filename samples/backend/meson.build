# Copy this folder anywhere. It needs only an installed plait that pkg-config finds.
project('plait-skeleton', 'cpp', default_options: ['cpp_std=c++20', 'optimization=2', 'warning_level=2'])

# With its own copy of the little that it uses, the plug-in serves a static plait and the Python package too.
shared_module('plait_skeleton', 'skeleton.cpp',
  dependencies: dependency('plait-static'),
  gnu_symbol_visibility: 'inlineshidden',
)
