sources = files(
  'cgroups.c',
  'identity.c',
  'owners.c',
)
uses = ['common']
libraries = []
