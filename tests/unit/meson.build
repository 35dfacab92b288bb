# A test links no layer above the one that it covers.
unit_tests = {
  'containers': ['common', []],
  'parsing': ['common', []],
  'cgroup-path': ['common', []],
  'time-expr': ['common', []],
  'pprof': ['common', []],
  'link': ['helper', []],
  'ring': ['capture', []],
  'rate-governor': ['capture', []],
  'decoder': ['capture', []],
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
  'command-line': ['machine', []],
  'catalog': ['machine', ['sim']],
  'machine': ['machine', ['sim']],
  'machine-random': ['machine', ['sim']],
  'arm64': ['unwind', []],
  'idle-task': ['history', []],
  'history': ['query', ['sim']],
  'store': ['query', ['sim', 'station']],
  'store-times': ['query', ['sim', 'station']],
  'store-faults': ['query', ['sim', 'station']],
  'store-damage': ['query', ['sim', 'station']],
  'store-random': ['query', ['sim', 'station']],
  'store-kills': ['query', ['sim', 'station']],
  'comparison': ['client', []],
  'timeline': ['client', []],
  'rendering': ['client', []],
  'series': ['client', []],
  'backlog': ['client', []],
  'scraped-profile': ['client', []],
  'view': ['client', []],
}
if host_machine.cpu_family() == 'x86_64'
  unit_tests += {'step': ['unwind', []]}
endif

support_deps = {}
foreach name, layer : {'sysfs': 'capture', 'fake-kernel': 'capture', 'sim': 'machine', 'station': 'query'}
  library = static_library(name, 'support' / name + '.c', dependencies: [daemon_layers, cmocka])
  support_deps += {name: declare_dependency(link_with: library)}
endforeach

foreach name, parts : unit_tests
  needs = [parts[0] == 'client' ? client_layers : daemon_layers, cmocka]
  foreach support : parts[1]
    needs += support_deps[support]
  endforeach
  test(
    name,
    executable('test-' + name, 'test-' + name + '.c', dependencies: needs),
    protocol: 'tap',
    env: {
      'CMOCKA_MESSAGE_OUTPUT': 'TAP',
      'STORE_VERSION_1': meson.project_source_root() / 'tests/stores/version-1.db',
    },
    timeout: 120,
  )
endforeach
