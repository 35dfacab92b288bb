sources = files(
  'cfi-rule.c',
  'cfi.c',
)
uses = ['common', 'daemon/symbols/isa']
libraries = [libdw, libelf]
