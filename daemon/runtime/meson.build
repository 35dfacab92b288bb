sources = files(
  'cpython-frames.c',
  'cpython-inspect.c',
  'cpython-layouts.c',
  'cpython-lines.c',
  'cpython-names.c',
  'cpython.c',
  'dotnet.c',
  'hotspot.c',
  'recipe-builder.c',
  'runtime-advice.c',
  'runtime.c',
  'table.c',
  'thread-slot.c',
  'v8.c',
)
uses = ['common']
libraries = []
