# The package is put together in the build folder too, so PYTHONPATH=build/python finds it.
package_files = [
  '__init__.py',
  '_allocation.py',
  '_arguments.py',
  '_arrays.py',
  '_batches.py',
  '_builder.py',
  '_chain.py',
  '_command.py',
  '_dispatcher.py',
  '_dlpack.py',
  '_engine.py',
  '_errors.py',
  '_handle.py',
  '_limits.py',
  '_model.py',
  '_native.pyi',
  '_network.py',
  '_options.py',
  '_ports.py',
  '_profile.py',
  '_quantization.py',
  '_request.py',
  '_runner.py',
  '_runtime.py',
  '_signature.py',
  '_sparse.py',
  '_streams.py',
  '_target.py',
  '_threadpool.py',
  '_values.py',
  'py.typed',
]
python.install_sources(package_files, subdir: 'plait')
package_folder = python.get_install_dir(pure: false, subdir: 'plait')

# Both carry their own copy of the library, so they work wherever pip puts them.
package_targets = [
  python.extension_module('_native', python_binding_sources,
    dependencies: [plait_internal, nanobind],
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    link_depends: 'exports.map',
    override_options: 'optimization=1',
    subdir: 'plait',
    install: true,
    install_tag: 'python-runtime',
  ),
  executable('plait',
    objects: runner.extract_all_objects(recursive: false),
    dependencies: [runner_io_dep, plait_internal],
    install: true,
    install_dir: package_folder,
    install_tag: 'python-runtime',
  ),
]
# Each looks for the plug-in beside itself.
if has_cuda
  package_targets += shared_module('plait_cuda',
    kwargs: cuda_plugin_arguments,
    install: true,
    install_dir: package_folder,
    install_tag: 'python-runtime',
  )
endif
foreach file : package_files
  package_targets += import('fs').copyfile(file)
endforeach
subdir('_remote')
alias_target('python', package_targets)
