sources = files(
  'catalog-jobs.c',
  'catalog-order.c',
  'catalog-watched.c',
  'catalog.c',
  'code-map.c',
  'dso.c',
  'fetcher.c',
  'file-watch.c',
  'jit-bounds.c',
  'jit-parse.c',
  'jit.c',
  'kernel-code.c',
  'mapping.c',
  'pieces.c',
)
uses = ['common']
libraries = []
