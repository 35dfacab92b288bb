executable('make-sample', 'make-sample.c', dependencies: support_deps['station'])
