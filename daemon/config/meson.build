sources = files(
  'config-file.c',
  'config.c',
)
uses = ['common']
libraries = [libinih]
