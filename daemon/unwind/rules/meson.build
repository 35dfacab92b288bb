sources = files(
  'cfi-rule.c',
  'cfi.c',
)
uses = ['common']
libraries = [libdw, libelf]
