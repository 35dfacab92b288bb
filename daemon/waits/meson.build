sources = files(
  'reason.c',
  'rules.c',
)
uses = ['common', 'daemon/capture', 'daemon/code', 'daemon/runtime']
libraries = []
