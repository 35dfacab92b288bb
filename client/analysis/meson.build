sources = files(
  'call-tree.c',
  'call-walk.c',
  'comparison.c',
  'extract.c',
  'lasting-name.c',
  'quality.c',
  'summary.c',
  'timeline.c',
  'wait-callers.c',
)
uses = ['common', 'daemon/runtime']
libraries = [libm]
