sources = files(
  'advice.c',
  'debug-package.c',
  'diff.c',
  'dump-output.c',
  'dump.c',
  'explain.c',
  'launch.c',
  'no-samples.c',
  'pending.c',
  'progress.c',
  'push.c',
  'record.c',
  'reload.c',
  'serve.c',
  'status.c',
  'targets.c',
  'timeline.c',
  'top.c',
)
uses = ['common', 'daemon/runtime']
libraries = []
