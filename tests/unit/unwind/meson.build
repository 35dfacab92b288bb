uses = ['common', 'daemon/symbols/elf', 'daemon/isa', 'daemon/unwind']
tests = {
  'arm64': [],
}
if host_machine.cpu_family() == 'x86_64'
  tests += {'step': []}
endif
