sources = files(
  'arm64-decode.c',
  'arm64-flow.c',
  'arm64-look-ahead.c',
  'arm64-rule.c',
  'code-flow.c',
  'exit-rule.c',
  'x86-blocks.c',
  'x86-decode.c',
  'x86-flow.c',
)
uses = ['common', 'daemon/code']
libraries = []
