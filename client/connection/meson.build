sources = files(
  'query.c',
  'request.c',
)
uses = ['common']
libraries = []
