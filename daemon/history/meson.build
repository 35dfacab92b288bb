sources = files(
  'history.c',
  'segment.c',
  'stack-tree.c',
  'timebase.c',
)
uses = ['common', 'daemon/code', 'daemon/machine/identity']
libraries = [libm]
