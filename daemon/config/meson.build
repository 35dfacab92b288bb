sources = files(
  'config-file.c',
  'config.c',
)
uses = ['common', 'daemon/machine/identity']
libraries = [libinih]
