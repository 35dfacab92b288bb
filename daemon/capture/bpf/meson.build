sources = files(
  'book.c',
  'copier-support.c',
)
uses = ['common', 'daemon/runtime']
libraries = []
