sources = files(
  'cgroups.c',
  'command-line.c',
  'identity.c',
  'owners.c',
)
uses = ['common', 'daemon/capture', 'daemon/capture/proc']
libraries = []
