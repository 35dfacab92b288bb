executable('week', 'week.c', dependencies: layer_deps['store'])
executable('floor', 'floor.c', dependencies: layer_deps['unwind'])
executable('crowd', 'simulation/crowd.c', 'simulation/maze.c', dependencies: layer_deps['capture'])
shared_module('fake-perf', 'simulation/fake-perf.c', include_directories: top)
