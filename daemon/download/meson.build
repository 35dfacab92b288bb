sources = files(
  'download.c',
)
uses = ['common']
libraries = [libdebuginfod]
