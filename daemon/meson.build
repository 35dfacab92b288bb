# Each folder is a library. Its meson.build sets `sources`, `uses` (our folders, which must come before it here) and
# `libraries` (other people's).
daemon_layers = []
foreach folder : [
  'code',
  'capture',
  'roles',
  'loop',
  'files',
  'capture/proc',
  'capture/perf',
  'capture/recording',
  'runtime',
  'symbols/isa',
  'unwind/rules',
  'symbols/elf',
  'symbols/dwarf',
  'symbols',
  'opener',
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
