sources = files(
  'image.c',
)
uses = ['common']
libraries = []
