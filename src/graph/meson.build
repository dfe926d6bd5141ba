library_sources += files(run_command('find', '.', '-name', '*.cpp', check: true).stdout().split())
