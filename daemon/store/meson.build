layer_sources = files(
  'archive.c', 'batch.c', 'block-reader.c', 'block-writer.c', 'coarsen.c', 'code-dictionary.c', 'columns.c', 'keeper.c',
  'late-names.c', 'sql.c', 'store.c', 'task-dictionary.c', 'upkeep.c',
)
layer_needs = [libsqlite]
