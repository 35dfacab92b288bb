sources = files(
  'client.c',
  'exchange.c',
  'private-daemon.c',
  'request.c',
)
uses = ['client/analysis', 'common']
libraries = []
