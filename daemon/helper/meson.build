layer_sources = files(
  'child.c', 'confine.c', 'link.c', 'message.c', 'trouble.c',
)
layer_needs = [libseccomp]
