sources = files(
  'command-line.c',
  'machine-jit.c',
  'machine-records.c',
  'machine-snapshots.c',
  'machine.c',
  'map-backlog.c',
  'maps.c',
  'threads.c',
)
uses = ['common']
libraries = []
