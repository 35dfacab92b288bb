sources = files(
  'dump-output.c',
  'inquest.c',
  'nearest-names.c',
  'no-samples.c',
  'peak-causes.c',
  'pending.c',
  'progress.c',
  'query.c',
  'wait-notes.c',
)
uses = ['client/analysis', 'client/connection', 'client/formats', 'common']
libraries = [libm]
