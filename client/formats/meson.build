sources = files(
  'diff.c',
  'folded.c',
  'format-table.c',
  'headline.c',
  'html-stacks.c',
  'html.c',
  'json.c',
  'output.c',
  'period-text.c',
  'pprof.c',
  'quantity.c',
  'ranking-table.c',
  'report.c',
  'subject.c',
  'text.c',
  'timeline-chart.c',
)
uses = ['client/analysis', 'client/terminal', 'common', 'daemon/runtime']
libraries = [libm, libz]
sources += page
