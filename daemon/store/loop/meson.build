sources = files(
  'archive.c',
  'batch.c',
)
uses = ['common', 'daemon/capture', 'daemon/history', 'daemon/loop', 'daemon/roles', 'daemon/store']
libraries = []
