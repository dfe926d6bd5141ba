# What `meson install` adds to the libraries. No file holds the prefix, so the tree can be moved.
install_subdir('../include/plait', install_dir: get_option('includedir'), install_tag: 'devel')
install_data('../LICENSE', '../NOTICE', install_dir: get_option('datadir') / 'licenses/plait', install_tag: 'runtime')

# A C program's linker does not add the C++ runtime by itself.
static_flags = ' '.join(static_link_arguments + ['-pthread', '-lstdc++', '-lm'])
package_values = {
  'VERSION': meson.project_version(),
  'SOVERSION': soversion,
  'INCLUDES_FROM_LIBRARIES': run_command(
    relative_path, libraries_folder, get_option('prefix') / get_option('includedir'), check: true,
  ).stdout().strip(),
  'STATIC_FLAGS': static_flags,
  'STATIC_LINK_OPTIONS': ';'.join(static_link_arguments),
  'HAS_CUDA': has_cuda ? 'TRUE' : 'FALSE',
}

# With both libraries in one folder, -lplait is the shared one even after --static.
foreach name, libraries : {'plait': '-lplait', 'plait-static': '-l:libplait.a ' + static_flags}
  configure_file(input: 'plait.pc.in', output: name + '.pc',
    configuration: package_values + {'NAME': name, 'LIBRARIES': libraries},
    install_dir: get_option('libdir') / 'pkgconfig',
    install_tag: 'devel',
  )
endforeach

foreach name : ['plait-config.cmake', 'plait-config-version.cmake']
  configure_file(input: name + '.in', output: name,
    configuration: package_values,
    install_dir: get_option('libdir') / 'cmake/plait',
    install_tag: 'devel',
  )
endforeach
