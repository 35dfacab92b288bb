layer_sources = files(
  'cgroups.c', 'command-line.c', 'identity.c', 'machine-jit.c', 'machine-records.c', 'machine-snapshots.c',
  'machine.c', 'map-backlog.c', 'maps.c', 'owners.c', 'threads.c',
)
layer_needs = []
