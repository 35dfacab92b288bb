layer_sources = files(
  'history.c', 'idle-task.c', 'recorder.c', 'segment.c', 'stack-tree.c', 'timebase.c',
)
layer_needs = [libm]
