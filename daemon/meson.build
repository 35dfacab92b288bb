# Each folder is a library. Its meson.build sets `sources`, `uses` (our folders, which must come before it here) and
# `libraries` (other people's).
daemon_layers = []
daemon_folders = []
foreach folder : [
  'code',
  'capture',
  'roles',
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
  'serve',
]
  subdir(folder)
  needs = libraries
  foreach used : uses
    needs += layers[used]
  endforeach
  library = static_library('daemon-' + folder.replace('/', '-'), sources, dependencies: needs)
  layers += {'daemon/' + folder: declare_dependency(link_with: library, dependencies: needs)}
  daemon_folders += 'daemon/' + folder
  daemon_layers += layers['daemon/' + folder]
endforeach

daemon_wiring = static_library('daemon-wiring', 'check.c', 'daemon.c', 'service.c', dependencies: daemon_layers)
daemon_layers += declare_dependency(link_with: daemon_wiring)
layers += {'daemon': daemon_layers}
daemon_folders += 'daemon'
executable('profd', 'main.c', dependencies: daemon_layers, install: true)
install_man('profd.8')
