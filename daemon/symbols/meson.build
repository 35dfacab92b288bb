sources = files(
  'answer-texts.c',
  'loader.c',
  'locator.c',
  'namer.c',
  'table-cache.c',
  'worker.c',
)
uses = ['common', 'daemon/files', 'daemon/roles', 'daemon/symbols/dwarf', 'daemon/symbols/elf']
libraries = []
