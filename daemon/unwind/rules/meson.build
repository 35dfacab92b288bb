sources = files(
  'cfi-rule.c',
  'cfi.c',
  'late-rules.c',
)
uses = ['common', 'daemon/isa']
libraries = [libdw, libelf]
