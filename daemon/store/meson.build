layer_sources = files(
  'append.c', 'archive.c', 'batch.c', 'block-reader.c', 'block-writer.c', 'coarsen.c', 'code-dictionary.c', 'columns.c',
  'database.c', 'directory.c', 'keeper.c', 'late-names.c', 'migrations.c', 'pages.c', 'repair.c', 'salvage.c', 'sql.c',
  'store-blocks.c', 'store-epochs.c', 'task-dictionary.c', 'upkeep.c',
)
layer_needs = [libsqlite]
