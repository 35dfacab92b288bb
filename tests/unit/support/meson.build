# For each, the folders and the other support that it uses. Each comes after what it uses.
support_deps = {}
foreach name, parts : {
  'sysfs': [['daemon/capture'], []],
  'fake-kernel': [['daemon/capture/perf'], ['sysfs']],
  'fake-loop': [['daemon/loop'], []],
  'fake-helpers': [['daemon/roles'], []],
  'sim': [['daemon/machine'], ['fake-helpers']],
  'testbed': [['daemon/pipeline', 'daemon/store/writer', 'daemon/symbols'], ['fake-helpers', 'fake-loop']],
  'station': [[], ['sim', 'testbed']],
  'made-jvm': [['daemon/catalog', 'daemon/reader'], []],
  'made-v8': [['daemon/runtime'], []],
  'toy-runtime': [['daemon/runtime'], []],
  'toy-source': [['daemon/pipeline'], []],
}
  needs = [cmocka]
  foreach used : parts[0]
    needs += layers[used]
  endforeach
  foreach support : parts[1]
    needs += support_deps[support]
  endforeach
  library = static_library(name, name + '.c', dependencies: needs)
  support_deps += {name: declare_dependency(link_with: library, dependencies: needs)}
endforeach
