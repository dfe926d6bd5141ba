project('user', 'cpp', default_options: 'cpp_std=c++20')

executable('shared', 'embed.cpp', dependencies: dependency('plait'))
executable('static', 'embed.cpp', dependencies: dependency('plait-static'))
