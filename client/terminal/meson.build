sources = files(
  'output.c',
  'screen.c',
  'table.c',
  'text-width.c',
)
uses = ['common']
libraries = []
