sources = files(
  'notices.c',
  'pid-namespace.c',
  'snapshot.c',
)
uses = ['common', 'daemon/capture', 'daemon/roles']
libraries = []
