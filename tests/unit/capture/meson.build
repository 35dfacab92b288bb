uses = ['common', 'daemon/capture', 'daemon/capture/perf', 'daemon/capture/recording']
tests = {
  'ring': [],
  'decoder': [],
  'recording': [],
  'event-spec': ['sysfs'],
  'counters': ['fake-kernel'],
  'drain': ['fake-kernel'],
  'event-roster': [],
}
