layer_sources = files(
  'arch-x86.c', 'expression.c', 'live-memory.c', 'step.c', 'unwind.c', 'walk-chain.c', 'walk-live.c', 'walk-rules.c',
  'walk.c',
)
layer_needs = []
