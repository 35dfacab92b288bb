sources = files(
  'database.c',
  'late-names.c',
  'migrations.c',
  'sql.c',
  'store-blocks.c',
  'store-epochs.c',
)
uses = ['common', 'daemon/code', 'daemon/history', 'daemon/store']
libraries = [libsqlite]
