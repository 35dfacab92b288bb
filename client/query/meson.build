sources = files(
  'dump-output.c',
  'no-samples.c',
  'pending.c',
  'progress.c',
  'query.c',
  'wait-notes.c',
)
uses = ['client/analysis', 'client/connection', 'client/formats', 'common']
libraries = [libm]
