executable('week', 'week.c', dependencies: daemon_layers)
executable('floor', 'floor.c', dependencies: daemon_layers)
executable('crowd', 'simulation/crowd.c', 'simulation/maze.c', dependencies: daemon_layers)
shared_module('fake-perf', 'simulation/fake-perf.c', include_directories: top)
