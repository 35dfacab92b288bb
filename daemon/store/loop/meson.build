sources = files(
  'archive.c',
  'batch.c',
)
uses = ['common']
libraries = []
