sources = files(
  'call-tree.c',
  'call-walk.c',
  'callers.c',
  'comparison.c',
  'culprit.c',
  'extract.c',
  'findings.c',
  'gate.c',
  'hide.c',
  'lasting-name.c',
  'quality.c',
  'shift.c',
  'summary.c',
  'timeline.c',
  'trend.c',
  'wait-callers.c',
)
uses = ['common', 'daemon/runtime']
libraries = [libm]
