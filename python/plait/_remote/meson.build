remote_files = ['__init__.py', 'engine.py', 'link.py', 'pool.py', 'wire.py', 'worker.py']
python.install_sources(remote_files, subdir: 'plait/_remote')
foreach file : remote_files
  package_targets += import('fs').copyfile(file)
endforeach
