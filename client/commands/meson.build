sources = files(
  'advice.c',
  'debug-package.c',
  'diff.c',
  'dump.c',
  'explain.c',
  'launch.c',
  'push.c',
  'record.c',
  'reload.c',
  'serve.c',
  'status.c',
  'targets.c',
  'timeline.c',
  'top.c',
)
uses = [
  'client/analysis',
  'client/connection',
  'client/fleet',
  'client/formats',
  'client/query',
  'client/terminal',
  'client/view',
  'common',
  'daemon/runtime',
]
libraries = []
