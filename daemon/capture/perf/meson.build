sources = files(
  'counter-attr.c',
  'counters-open.c',
  'counters.c',
  'decoder.c',
  'drain.c',
  'event-probe.c',
  'multiplexing.c',
  'pairing.c',
  'perf-host.c',
  'perf-threads.c',
  'ring-size.c',
  'ring.c',
  'sample-format.c',
  'stack-pieces.c',
  'skid.c',
  'turns.c',
)
uses = ['common', 'daemon/capture', 'daemon/capture/bpf', 'daemon/loop', 'daemon/roles']
libraries = []
