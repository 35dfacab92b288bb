# For each target: how many inputs it tries as a test, which takes about 2 s of CPU time, and its unit test support.
fuzz_targets = {
  'records': [1000, []],
  'recordings': [1000, []],
  'visits': [1000, []],
  'unwinding': [1000, []],
  'go': [1000, []],
  'symbols': [1000, []],
  'jit': [1000, []],
  'cpython': [10000, []],
  'php': [10000, []],
  'ruby': [3000, []],
  'v8': [3000, ['made-v8']],
  'hotspot': [3000, ['made-jvm']],
  'blocks': [1000, ['station']],
  'pages': [1000, ['station']],
  'imports': [3000, []],
  'requests': [1000, ['station']],
  'expressions': [10000, ['sysfs']],
}

# Other builds only list the sources, for clang-tidy.
is_fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
fuzz_needs = [daemon_layers, support_deps['testbed'], libinih]
fuzz_lib = static_library(
  'fuzz',
  'answers.c', 'fuzz.c', 'interpreters.c', 'made-records.c', 'stage.c', 'walks.c',
  dependencies: fuzz_needs,
  build_by_default: is_fuzzing,
)
executable('seed-program', 'seed-program.c', build_by_default: false)
run_fuzzer = find_program('run.py')

foreach name, parts : fuzz_targets
  sources = ['fuzz-' + name + '.c']
  needs = fuzz_needs
  foreach support : parts[1]
    needs += support_deps[support]
  endforeach
  fuzzer = executable(
    'fuzz-' + name,
    sources,
    link_with: fuzz_lib,
    link_args: [
      '-fsanitize=fuzzer',
      '-Wl,--wrap=clock_gettime,--wrap=questions_add,--wrap=arch_for_abi,--wrap=arch_native',
    ],
    dependencies: needs,
    build_by_default: is_fuzzing,
  )
  if is_fuzzing
    test(
      'fuzz-' + name,
      run_fuzzer,
      args: [meson.project_build_root(), name, '--runs', parts[0].to_string()],
      depends: fuzzer,
      timeout: 300,
    )
  endif
endforeach
