sources = files(
  'child.c',
  'confine.c',
  'heartbeat.c',
  'helpers.c',
  'job-answers.c',
  'link.c',
  'log-queue.c',
  'message.c',
  'outbox.c',
  'thread.c',
  'trouble.c',
  'watches.c',
)
uses = ['common']
libraries = [libseccomp, threads]
