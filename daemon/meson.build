# Each layer is a library that may use only those before it, so an upward call fails to link in the unit tests.
layer_deps = {'common': common_dep}
below = common_dep
foreach layer : ['helper', 'capture', 'image', 'machine', 'unwind', 'history', 'store', 'query', 'serve']
  subdir(layer)
  needs = [below] + layer_needs
  below = declare_dependency(link_with: static_library(layer, layer_sources, dependencies: needs), dependencies: needs)
  layer_deps += {layer: below}
endforeach

executable(
  'profd',
  'check.c', 'config-file.c', 'config.c', 'daemon.c', 'download.c', 'fetcher.c', 'helpers.c', 'keeper-role.c', 'main.c',
  'renamer.c', 'replay.c', 'service.c', 'worker.c',
  'live/counter-port.c', 'live/doze.c', 'live/live.c', 'live/owner-feed.c', 'live/renewal.c', 'live/sampler.c',
  'live/sampling.c', 'live/scanner.c', 'live/thrift.c',
  'opener/counters.c', 'opener/files.c', 'opener/opener.c', 'opener/threads.c',
  c_args: '-DPROFD_CONFIG_PATH="@0@"'.format(config_dir / 'profd.conf'),
  dependencies: [below, libdebuginfod, libinih, libsystemd, dependency('threads')],
  install: true,
)
install_man('profd.8')
