sources = files(
  'book.c',
  'copier-support.c',
)
uses = ['common', 'daemon/capture', 'daemon/runtime']
libraries = []
