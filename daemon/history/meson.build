sources = files(
  'history.c',
  'segment.c',
  'stack-tree.c',
  'timebase.c',
)
uses = ['common']
libraries = [libm]
