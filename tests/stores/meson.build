executable('make-sample', 'make-sample.c', dependencies: [layer_deps['query'], support_deps['sim'], support_deps['station'], cmocka])
