client_needs = [common_dep, libm]
rendering = static_library(
  'rendering',
  'call-tree.c', 'comparison.c', 'format-diff.c', 'format-folded.c', 'format-text.c', 'period-text.c', 'quality.c',
  'quantity.c', 'ranking-table.c', 'summary.c', 'table.c', 'timeline-chart.c', 'timeline.c',
  dependencies: client_needs,
)
layer_deps += {'client': declare_dependency(link_with: rendering, dependencies: client_needs)}

executable(
  'profctl',
  'advice.c', 'command-diff.c', 'command-dump.c', 'command-explain.c', 'command-status.c', 'command-timeline.c',
  'command-top.c', 'debug-package.c', 'main.c', 'no-samples.c', 'output.c', 'query.c', 'request.c', 'screen.c',
  dependencies: layer_deps['client'],
  install: true,
)
