sources = files(
  'arch-arm64.c',
  'expression.c',
  'live-memory.c',
  'step.c',
  'unwind.c',
  'walk-across.c',
  'walk-beyond.c',
  'walk-chain.c',
  'walk-code.c',
  'walk-copy.c',
  'walk-generated.c',
  'walk-plain.c',
  'walk-rules.c',
  'walk-runtimes.c',
  'walk-skid.c',
  'walk.c',
)
if host_machine.cpu_family() == 'x86_64'
  sources += files('arch-x86.c')
endif
uses = [
  'common',
  'daemon/catalog',
  'daemon/code',
  'daemon/machine',
  'daemon/roles',
  'daemon/runtime',
  'daemon/isa',
  'daemon/unwind/rules',
]
libraries = []
