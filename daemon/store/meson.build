sources = files(
  'batch-format.c',
  'block-reader.c',
  'block-writer.c',
  'code-reader.c',
  'code-writer.c',
  'columns.c',
  'slice-reader.c',
  'slice-writer.c',
  'task-dictionary.c',
)
uses = ['common', 'daemon/capture', 'daemon/code', 'daemon/history', 'daemon/machine/identity']
libraries = [libzstd]
