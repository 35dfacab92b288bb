layer_sources = files(
  'child.c', 'confine.c', 'heartbeat.c', 'link.c', 'log-queue.c', 'message.c', 'outbox.c', 'perf-threads.c', 'thread.c',
  'trouble.c',
)
layer_needs = [libseccomp, dependency('threads')]
