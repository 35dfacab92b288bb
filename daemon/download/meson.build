sources = files(
  'download.c',
)
uses = ['common', 'daemon/roles']
libraries = [libdebuginfod]
