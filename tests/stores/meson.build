executable('make-sample', 'make-sample.c', dependencies: [daemon_layers, support_deps['sim'], support_deps['station'], cmocka])
