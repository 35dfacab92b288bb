sources = files(
  'java-options.c',
  'runtime-table.c',
)
uses = ['common']
libraries = []
