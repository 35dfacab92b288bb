sources = files(
  'bundle.c',
  'child.c',
  'confine.c',
  'heartbeat.c',
  'helpers.c',
  'job-answers.c',
  'link.c',
  'message.c',
  'protocol.c',
  'requests.c',
  'trouble.c',
  'usage.c',
)
uses = ['common', 'daemon/capture', 'daemon/code', 'daemon/runtime']
libraries = [libseccomp, threads]
