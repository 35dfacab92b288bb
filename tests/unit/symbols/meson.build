uses = [
  'common',
  'daemon/symbols',
  'daemon/symbols/dwarf',
  'daemon/symbols/elf',
  'daemon/symbols/isa',
  'daemon/unwind/rules',
]
tests = {
  'symbols': [],
  'dwarf-index': [],
  'code-flow': [],
}
