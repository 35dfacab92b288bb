sources = files(
  'screen.c',
  'table.c',
  'text-width.c',
)
uses = ['common']
libraries = []
