sources = [files(
  'folded.c',
  'import.c',
  'importer.c',
  'pprof.c',
), pprof_schema[1]]
uses = ['common', 'daemon/code', 'daemon/store']
libraries = [libm, libz]
