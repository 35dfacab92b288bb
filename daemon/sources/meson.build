sources = files(
  'counters.c',
  'idle-backoff.c',
  'owner-feed.c',
  'renewal.c',
  'replay.c',
  'sampler.c',
  'sampling.c',
  'session-counters.c',
  'table.c',
  'turn-timer.c',
)
uses = [
  'common',
  'daemon/capture',
  'daemon/capture/perf',
  'daemon/capture/proc',
  'daemon/capture/recording',
  'daemon/catalog',
  'daemon/config',
  'daemon/history',
  'daemon/loop',
  'daemon/machine',
  'daemon/pipeline',
  'daemon/roles',
  'daemon/unwind',
]
libraries = []
