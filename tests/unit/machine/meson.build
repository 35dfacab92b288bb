uses = ['common', 'daemon/capture/proc', 'daemon/machine/identity']
tests = {
  'command-line': [],
  'machine': ['sim'],
  'machine-random': ['sim'],
}
