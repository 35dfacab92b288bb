sources = files(
  'cfi-rule.c',
  'cfi.c',
)
uses = ['common', 'daemon/isa']
libraries = [libdw, libelf]
