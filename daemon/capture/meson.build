sources = files(
  'cgroup-mount.c',
  'event-names.c',
  'event-roster.c',
  'event-spec.c',
  'maps-line.c',
  'tracepoint.c',
  'visit-decoder.c',
)
uses = ['common', 'daemon/code']
libraries = []
