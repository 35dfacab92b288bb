sources = files(
  'buckets.c',
  'export.c',
  'folding.c',
  'frame-table.c',
  'paths.c',
  'period.c',
  'profile-builder.c',
  'scan.c',
  'selection.c',
  'sightings.c',
  'span-source.c',
  'stack-filter.c',
  'stored-spans.c',
  'task-labels.c',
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
