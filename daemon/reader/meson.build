sources = files(
  'reader.c',
)
uses = ['common', 'daemon/roles', 'daemon/runtime']
libraries = []
