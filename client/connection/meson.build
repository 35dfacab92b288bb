sources = files(
  'client.c',
  'exchange.c',
  'request.c',
)
uses = ['common']
libraries = []
