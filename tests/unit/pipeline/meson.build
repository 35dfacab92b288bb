uses = ['common', 'daemon/capture', 'daemon/pipeline', 'daemon/runtime', 'daemon/sources']
tests = {
  'rate-governor': [],
  'idle-task': [],
  'pass': ['testbed'],
  'toy-source': ['testbed', 'toy-source'],
  'hour': ['fake-kernel', 'testbed'],
}
if host_machine.cpu_family() == 'x86_64'
  tests += {'toy-runtime': ['testbed', 'toy-runtime']}
endif
