sources = files(
  'log-queue.c',
  'loop.c',
  'outbox.c',
  'thread.c',
  'watches.c',
)
uses = ['common', 'daemon/roles']
libraries = [threads]
