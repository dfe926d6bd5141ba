# Without libFuzzer the targets are only compiled, so that they keep up with the code.
fuzz_arguments = {'dependencies': [plait_internal, format_dependencies], 'include_directories': test_includes}
fuzz_shared = static_library('fuzz_shared', 'exercise.cpp', 'target.cpp', kwargs: fuzz_arguments)
executable('rewrite', 'rewrite.cpp', link_with: fuzz_shared, kwargs: fuzz_arguments, override_options: test_options)

mutators = {'bytes': []}
foreach name : ['protobuf', 'words']
  mutators += {name: static_library('mutate_' + name, 'mutate_' + name + '.cpp', kwargs: fuzz_arguments)}
endforeach

# For each: its source, how its files are changed, and what else it links to.
fuzz_targets = {
  'plait': ['native.cpp', 'words', []],
  'onnx': ['imported.cpp', 'protobuf', []],
  'tflite': ['imported.cpp', 'words', []],
  'state': ['state.cpp', 'words', declare_dependency(link_with: test_networks)],
  'weight_cache': ['weight_cache.cpp', 'words', declare_dependency(link_with: test_networks)],
}
# tools/fuzz fuzzes. The tests only give each target some files: these, or else ones of another kind.
seed_folders = {'plait': '../compatibility/v1', 'state': '../compatibility/v1', 'onnx': '../../samples/digits'}
foreach name : ['npy', 'text', 'matrix_market', 'exif']
  seed_folders += {name: 'seeds' / name}
  fuzz_targets += {name: [name + '.cpp', 'bytes', runner_io_dep]}
endforeach
if has_cuda
  fuzz_targets += {
    'kernel_cache': ['kernel_cache.cpp', 'words', declare_dependency(link_with: cuda_toolchain)],
  }
endif

foreach name, parts : fuzz_targets
  arguments = fuzz_arguments + {
    'dependencies': fuzz_arguments['dependencies'] + parts[2],
    'override_options': test_options,
  }
  if get_option('fuzz')
    target = executable('fuzz_' + name, parts[0],
      link_with: fuzz_shared,
      link_whole: mutators[parts[1]],
      link_args: '-fsanitize=fuzzer',
      kwargs: arguments,
    )
    test('the fuzz target ' + name, target,
      args: ['-runs=0', meson.current_source_dir() / seed_folders.get(name, 'seeds/npy')],
      env: {'CUDA_HOME': has_cuda ? cuda_toolkit : ''},
      suite: 'fuzz',
    )
  else
    static_library('fuzz_' + name, parts[0], kwargs: arguments)
  endif
endforeach
