sources = files(
  'catalog.c',
  'code-files.c',
  'code-map.c',
  'code-walks.c',
  'dso.c',
  'fetcher.c',
  'function-table.c',
  'interpreter-jobs.c',
  'interpreters.c',
  'jit-bounds.c',
  'jit-parse.c',
  'jit.c',
  'jobs.c',
  'kernel-code.c',
  'mapping.c',
  'pieces.c',
)
uses = [
  'common',
  'daemon/capture',
  'daemon/capture/bpf',
  'daemon/code',
  'daemon/roles',
  'daemon/runtime',
  'daemon/isa',
  'daemon/unwind/rules',
]
libraries = []
