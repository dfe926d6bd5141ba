embed_sample = executable('embed', 'embed.cpp', dependencies: plait_dep)

add_languages('c', native: false)
strict_c = ['c_std=c99', 'warning_level=3', 'werror=true']
embed_c_sample = executable('embed_c', 'embed.c', dependencies: plait_dep, override_options: strict_c)
