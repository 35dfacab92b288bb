sources = files(
  'renamer.c',
)
uses = ['common', 'daemon/code', 'daemon/files', 'daemon/history', 'daemon/roles', 'daemon/store/database']
libraries = []
