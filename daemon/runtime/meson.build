sources = files(
  'cpython.c',
  'dotnet.c',
  'hotspot.c',
  'java-options.c',
  'runtime-advice.c',
  'runtime-table.c',
  'runtime.c',
  'table.c',
  'v8.c',
)
uses = ['common']
libraries = []
