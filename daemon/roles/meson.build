sources = files(
  'answer-texts.c',
  'child.c',
  'confine.c',
  'heartbeat.c',
  'helpers.c',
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
