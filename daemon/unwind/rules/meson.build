sources = files(
  'cfi.c',
  'derived-rule.c',
  'go-table.c',
)
uses = ['common']
libraries = [libdw, libelf]
