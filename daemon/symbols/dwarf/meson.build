sources = files(
  'dwarf-file.c',
  'dwarf-index.c',
  'dwarf-names.c',
  'dwarf-unit.c',
  'split-unit.c',
)
uses = ['common', 'daemon/symbols/elf']
libraries = [libdw, libzstd]
