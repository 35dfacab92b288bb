sources = files(
  'append.c',
  'coarsen.c',
  'directory.c',
  'pages.c',
  'repair.c',
  'salvage.c',
  'upkeep.c',
  'writer-role.c',
  'writer.c',
)
uses = ['common', 'daemon/history', 'daemon/roles', 'daemon/store', 'daemon/store/database']
libraries = []
