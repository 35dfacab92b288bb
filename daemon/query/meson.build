sources = files(
  'folding.c',
  'frame-table.c',
  'period.c',
  'profile-builder.c',
  'scan.c',
  'selection.c',
  'sightings.c',
  'stored-spans.c',
  'timeline.c',
)
uses = [
  'common',
  'daemon/capture',
  'daemon/code',
  'daemon/history',
  'daemon/machine/identity',
  'daemon/runtime',
  'daemon/store',
  'daemon/store/database',
]
libraries = []
