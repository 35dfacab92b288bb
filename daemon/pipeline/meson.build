sources = files(
  'budget.c',
  'counter-port.c',
  'idle-backoff.c',
  'idle-task.c',
  'live.c',
  'owner-feed.c',
  'rate-governor.c',
  'recorder.c',
  'renewal.c',
  'replay.c',
  'sampler.c',
  'sampling.c',
  'scanner.c',
  'session.c',
)
uses = ['common']
libraries = [libsystemd, threads]
