# opener/copier-load.c includes the compiled BPF program, as a list of numbers.
# The kernel's headers must be those of the machine that runs it, since its argument begins with the registers.
headers = meson.get_external_property('sys_root', '') + '/usr/include'
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
copier = custom_target(
  input: 'capture/bpf/copier.bpf.c',
  output: 'copier.bpf.o',
  depfile: 'copier.bpf.d',
  command: [
    find_program('clang'), '-target', 'bpf', '-std=gnu11', '-O2', '-g', '-Wall', '-Werror',
    '-fdebug-prefix-map=@SOURCE_ROOT@=.', '-fdebug-compilation-dir=.',
    '-I@SOURCE_ROOT@', '-isystem', headers / multiarch, '-idirafter', headers,
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)
libbpf = declare_dependency(
  dependencies: libbpf,
  sources: custom_target(input: copier, output: 'copier.inc', command: bytes_to_numbers, capture: true),
)

# Each folder is a library. Its meson.build sets `sources`, `uses` (our folders, which must come before it here) and
# `libraries` (other people's).
daemon_layers = []
foreach folder : [
  'code',
  'isa',
  'runtime',
  'capture',
  'roles',
  'loop',
  'files',
  'capture/bpf',
  'capture/proc',
  'capture/perf',
  'capture/recording',
  'unwind/rules',
  'symbols/elf',
  'symbols/dwarf',
  'symbols',
  'opener',
  'reader',
  'download',
  'machine/identity',
  'history',
  'store',
  'store/database',
  'store/writer',
  'store/loop',
  'query',
  'renamer',
  'catalog',
  'machine',
  'unwind',
  'config',
  'pipeline',
  'sources',
  'serve',
]
  subdir(folder)
  needs = libraries
  foreach used : uses
    needs += layers[used]
  endforeach
  library = static_library('daemon-' + folder.replace('/', '-'), sources, dependencies: needs)
  layers += {'daemon/' + folder: declare_dependency(link_with: library, dependencies: needs)}
  daemon_layers += layers['daemon/' + folder]
endforeach

executable(
  'profd',
  files('check.c', 'daemon.c', 'main.c', 'service.c', 'system-host.c'),
  dependencies: [daemon_layers, libsystemd],
  install: true,
)
install_man('profd.8')
