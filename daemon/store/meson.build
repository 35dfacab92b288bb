sources = files(
  'block-reader.c',
  'block-writer.c',
  'code-dictionary.c',
  'columns.c',
  'task-dictionary.c',
)
uses = ['common']
libraries = [libsqlite, libzstd]
