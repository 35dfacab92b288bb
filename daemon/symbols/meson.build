sources = files(
  'answer-texts.c',
  'locator.c',
  'namer.c',
  'table-cache.c',
  'worker.c',
)
uses = ['common']
libraries = []
