uses = ['common']
tests = {
  'containers': [],
  'parsing': [],
  'cgroup-path': [],
  'time-expr': [],
  'pprof': [],
}
