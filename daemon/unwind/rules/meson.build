sources = files(
  '../../symbols/elf/go-table.c',
  'cfi-rule.c',
  'cfi.c',
)
uses = ['common']
libraries = [libdw, libelf]
