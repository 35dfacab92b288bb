layer_sources = files(
  'child.c', 'confine.c', 'link.c', 'message.c',
)
layer_needs = [libseccomp]
