subdir('runner')

embed_sample = executable('embed', 'embed.cpp', dependencies: plait_dep)
