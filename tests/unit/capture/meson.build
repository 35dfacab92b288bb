uses = daemon_folders
tests = {
  'ring': [],
  'decoder': [],
  'recording': [],
  'event-spec': ['sysfs'],
  'counters': ['sysfs', 'fake-kernel'],
  'drain': ['sysfs', 'fake-kernel'],
  'snapshot': [],
}
