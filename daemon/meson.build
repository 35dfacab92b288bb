# Each layer is a library that may use only those before it, so an upward call fails to link in the unit tests.
layers = [
  ['helper', [libseccomp], ['child.c', 'confine.c', 'link.c', 'message.c']],
  ['capture', [], [
    'bpf-list.c', 'cgroup-lookup.c', 'counters.c', 'decoder.c', 'drain.c', 'event-names.c', 'event-probe.c',
    'event-spec.c', 'notices.c', 'recording-header.c', 'recording.c', 'ring.c', 'snapshot-read.c', 'snapshot.c',
  ]],
  ['image', [libelf, libdw, libiberty, liblzma, libzstd], [
    'announced.c', 'answer-texts.c', 'bare-code.c', 'catalog-answers.c', 'catalog-jobs.c', 'catalog-order.c',
    'catalog.c', 'cfi.c', 'code-flow.c', 'debug-file.c', 'debug-match.c', 'demangle.c', 'derived-rule.c',
    'dwarf-index.c', 'elf-file.c', 'elf-load.c', 'file-open.c', 'go-table.c', 'image.c', 'jit-follow.c', 'jit-parse.c',
    'jit.c', 'kernel-code.c', 'locator.c', 'mapping.c', 'namer.c', 'plt.c', 'symtab-elf.c', 'symtab-kernel.c',
    'symtab.c', 'table-cache.c', 'unwind-tables.c', 'x86-decode.c',
  ]],
  ['machine', [], [
    'cgroups.c', 'identity.c', 'machine-jit.c', 'machine-records.c', 'machine-snapshots.c', 'machine.c', 'maps.c',
    'owners.c', 'threads.c',
  ]],
  ['unwind', [], [
    'arch-x86.c', 'expression.c', 'live-memory.c', 'step.c', 'unwind.c', 'walk-chain.c', 'walk-live.c', 'walk-rules.c',
    'walk.c',
  ]],
  ['history', [libm], ['history.c', 'recorder.c', 'segment.c', 'stack-tree.c', 'timebase.c']],
  ['store', [libsqlite], [
    'archive.c', 'batch.c', 'block-reader.c', 'block-writer.c', 'coarsen.c', 'code-dictionary.c', 'columns.c', 'keeper.c',
    'late-names.c', 'sql.c', 'store.c', 'task-dictionary.c', 'upkeep.c',
  ]],
  ['query', [], [
    'frame-table.c', 'period.c', 'profile-builder.c', 'scan.c', 'selection.c', 'sightings.c', 'timeline.c',
  ]],
  ['serve', [], [
    'closeup.c', 'http.c', 'listener.c', 'questions.c', 'route-closeup.c', 'route-history.c', 'route-status.c',
    'server.c',
  ]],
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
  'config-file.c', 'config.c', 'daemon.c', 'download.c', 'fetcher.c', 'helpers.c', 'keeper-role.c', 'live.c', 'main.c',
  'opener-counters.c', 'opener-files.c', 'opener-threads.c', 'opener.c', 'owner-feed.c', 'renamer.c', 'replay.c',
  'scanner.c', 'service.c', 'worker.c',
  c_args: '-DPROFD_CONFIG_PATH="@0@"'.format(config_dir / 'profd.conf'),
  dependencies: [below, libdebuginfod, libinih, libsystemd, dependency('threads')],
  install: true,
)
install_man('profd.8')
