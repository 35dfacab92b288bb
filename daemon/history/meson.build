layer_sources = files(
  'history.c', 'recorder.c', 'segment.c', 'stack-tree.c', 'timebase.c',
)
layer_needs = [libm]
