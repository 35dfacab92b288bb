sources = files(
  'renamer.c',
)
uses = ['common']
libraries = []
