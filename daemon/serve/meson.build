sources = files(
  'answer.c',
  'clients.c',
  'http.c',
  'listener.c',
  'questions.c',
  'route-history.c',
  'route-reload.c',
  'route-session.c',
  'route-status.c',
  'server.c',
)
uses = [
  'common',
  'daemon/capture',
  'daemon/catalog',
  'daemon/history',
  'daemon/loop',
  'daemon/machine',
  'daemon/pipeline',
  'daemon/query',
  'daemon/roles',
  'daemon/store',
  'daemon/store/loop',
]
libraries = []
