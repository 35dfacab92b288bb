sources = files(
  'reader.c',
  'walk-jobs.c',
)
uses = ['common', 'daemon/roles', 'daemon/runtime']
libraries = []
