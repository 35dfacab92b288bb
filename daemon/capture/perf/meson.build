sources = files(
  'counters.c',
  'decoder.c',
  'drain.c',
  'event-names.c',
  'event-probe.c',
  'multiplexing.c',
  'perf-threads.c',
  'ring.c',
  'sample-format.c',
  'skid.c',
  'turns.c',
)
uses = ['common']
libraries = [threads]
