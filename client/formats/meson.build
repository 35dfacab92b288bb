sources = files(
  'diff.c',
  'folded.c',
  'headline.c',
  'html.c',
  'json.c',
  'period-text.c',
  'pprof.c',
  'quantity.c',
  'ranking-table.c',
  'subject.c',
  'text.c',
  'timeline-chart.c',
)
uses = ['common']
libraries = [libm, libz]
sources += page
