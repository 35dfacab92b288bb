sources = files(
  'event-roster.c',
  'event-spec.c',
)
uses = ['common']
libraries = []
