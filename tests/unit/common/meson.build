uses = ['common']
tests = {
  'clock': [],
  'containers': [],
  'parsing': [],
  'cgroup-path': [],
  'time-expr': [],
  'pprof': [],
}
