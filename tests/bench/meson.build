executable('week', 'week.c', dependencies: layer_deps['store'])
