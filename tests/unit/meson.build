# A test links no layer above the one that it covers.
unit_tests = {
  'containers': ['common', []],
  'parsing': ['common', []],
  'cgroup-path': ['common', []],
  'time-expr': ['common', []],
  'pprof': ['common', []],
  'link': ['helper', []],
  'ring': ['capture', []],
  'budget': ['capture', []],
  'recording': ['capture', []],
  'event-spec': ['capture', ['sysfs']],
  'counters': ['capture', ['sysfs', 'fake-kernel']],
  'drain': ['capture', ['sysfs', 'fake-kernel']],
  'snapshot': ['capture', []],
  'symbols': ['image', []],
  'dwarf-index': ['image', []],
  'file-open': ['image', []],
  'code-flow': ['image', []],
  'announced': ['image', []],
  'catalog': ['machine', ['sim']],
  'machine': ['machine', ['sim']],
  'machine-random': ['machine', ['sim']],
  'arm64': ['unwind', []],
  'history': ['query', ['sim']],
  'store': ['query', ['sim', 'station']],
  'store-times': ['query', ['sim', 'station']],
  'store-faults': ['query', ['sim', 'station']],
  'store-random': ['query', ['sim', 'station']],
  'store-kills': ['query', ['sim', 'station']],
  'comparison': ['client', []],
  'timeline': ['client', []],
  'rendering': ['client', []],
  'series': ['client', []],
  'view': ['client', []],
}
if host_machine.cpu_family() == 'x86_64'
  unit_tests += {'step': ['unwind', []]}
endif

foreach name, parts : unit_tests
  sources = ['test-' + name + '.c']
  foreach support : parts[1]
    sources += 'support' / support + '.c'
  endforeach
  test(
    name,
    executable('test-' + name, sources, dependencies: [layer_deps[parts[0]], cmocka]),
    protocol: 'tap',
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    timeout: 120,
  )
endforeach
