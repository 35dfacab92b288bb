executable('week', 'week.c', dependencies: [layers['daemon/store/loop'], layers['daemon/store/writer']])
executable('floor', 'floor.c', dependencies: [layers['daemon/capture/perf'], layers['daemon/unwind']])
executable('crowd', 'simulation/crowd.c', 'simulation/maze.c', dependencies: layers['daemon/capture/perf'])
shared_module('fake-perf', 'simulation/fake-perf.c', include_directories: top)
