executable(
  'make-sample',
  'make-sample.c', '../unit/support/sim.c', '../unit/support/station.c',
  dependencies: [layer_deps['query'], cmocka],
)
