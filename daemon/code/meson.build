sources = files(
  'image.c',
  'stack.c',
)
uses = ['common']
libraries = []
