support_deps = {}
foreach name : ['fake-kernel', 'sim', 'station', 'sysfs']
  library = static_library(name, name + '.c', dependencies: [daemon_layers, cmocka])
  support_deps += {name: declare_dependency(link_with: library)}
endforeach
