sources = files(
  'debug-file.c',
  'file-audience.c',
  'regular-file.c',
)
uses = ['common', 'daemon/roles']
libraries = []
