uses = ['common', 'daemon/capture', 'daemon/capture/bpf', 'daemon/capture/perf', 'daemon/capture/recording']
tests = {
  'ring': [],
  'decoder': [],
  'recording': [],
  'event-spec': ['sysfs'],
  'counters': ['fake-kernel'],
  'copier': [],
  'drain': ['fake-kernel'],
  'event-roster': [],
}
