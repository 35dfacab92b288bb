sources = files(
  'budget.c',
  'chores.c',
  'idle-task.c',
  'pass.c',
  'pipeline.c',
  'rate-governor.c',
  'recorder.c',
  'scanner.c',
  'session.c',
  'source.c',
)
uses = [
  'common',
  'daemon/capture',
  'daemon/capture/perf',
  'daemon/capture/proc',
  'daemon/catalog',
  'daemon/config',
  'daemon/history',
  'daemon/loop',
  'daemon/machine',
  'daemon/machine/identity',
  'daemon/query',
  'daemon/roles',
  'daemon/store/loop',
  'daemon/unwind',
]
libraries = []
