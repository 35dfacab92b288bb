sources = files(
  'frame-table.c',
  'period.c',
  'profile-builder.c',
  'scan.c',
  'selection.c',
  'sightings.c',
  'stored-spans.c',
  'timeline.c',
)
uses = ['common']
libraries = []
