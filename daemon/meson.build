# Each layer is a library that may use only those before it, so an upward call fails to link in the unit tests.
layers = [
  ['helper', [libseccomp], ['child.c', 'confine.c', 'link.c', 'message.c']],
  ['capture', [], [
    'cgroup-lookup.c', 'counters.c', 'decoder.c', 'drain.c', 'event-names.c', 'event-probe.c', 'event-spec.c',
    'recording-header.c', 'recording.c', 'ring.c', 'snapshot-read.c', 'snapshot.c',
  ]],
  ['image', [libelf, libdw, libiberty, liblzma], [
    'catalog-jobs.c', 'catalog.c', 'cfi.c', 'debug-file.c', 'demangle.c', 'elf-file.c', 'elf-load.c', 'file-open.c',
    'image.c', 'mapping.c', 'namer.c', 'plt.c', 'symtab-elf.c', 'symtab-kernel.c', 'symtab.c', 'unwind-tables.c',
  ]],
  ['machine', [], [
    'cgroups.c', 'identity.c', 'machine-records.c', 'machine-snapshots.c', 'machine.c', 'maps.c', 'threads.c',
  ]],
  ['unwind', [], ['arch-x86.c', 'expression.c', 'step.c', 'unwind.c']],
  ['history', [], ['frame-table.c', 'history.c', 'query.c', 'recorder.c', 'segment.c']],
  ['serve', [libjansson], ['http.c', 'listener.c', 'route-profile.c', 'route-status.c', 'server.c']],
]

layer_deps = {'common': common_dep}
below = common_dep
foreach layer : layers
  sources = []
  foreach source : layer[2]
    sources += layer[0] / source
  endforeach
  needs = [below] + layer[1]
  below = declare_dependency(link_with: static_library(layer[0], sources, dependencies: needs), dependencies: needs)
  layer_deps += {layer[0]: below}
endforeach

executable(
  'profd',
  'config-file.c', 'config.c', 'daemon.c', 'helpers.c', 'live.c', 'main.c', 'opener.c', 'replay.c', 'scanner.c',
  'service.c', 'worker.c',
  c_args: '-DPROFD_CONFIG_PATH="@0@"'.format(config_dir / 'profd.conf'),
  dependencies: [below, libinih, libsystemd, dependency('threads')],
  install: true,
)
