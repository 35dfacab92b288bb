sources = files(
  'cpython.c',
  'dotnet.c',
  'hotspot.c',
  'runtime-advice.c',
  'runtime.c',
  'table.c',
  'v8.c',
)
uses = ['common']
libraries = []
