# format-html.c includes the page's files, as lists of numbers.
page = []
foreach part, sources : {
  'markup': files('page/page.html'),
  'style': files('page/page.css'),
  'script': files('page/tree.js', 'page/words.js', 'page/flame.js', 'page/table.js', 'page/page.js'),
}
  page += custom_target(
    input: sources,
    output: 'page-' + part + '.inc',
    command: ['sh', '-c', 'od -An -v -tu1 "$@" | sed -E "s/[0-9]+/&,/g"', 'sh', '@INPUT@'],
    capture: true,
  )
endforeach

subdir('fleet')

client_needs = [common_dep, libm, libz]
rendering = static_library(
  'rendering',
  'call-tree.c', 'call-walk.c', 'comparison.c', 'extract.c', 'format-diff.c', 'format-folded.c', 'format-html.c',
  'format-json.c', 'format-pprof.c', 'format-text.c', 'headline.c', 'lasting-name.c', 'period-text.c', 'quality.c',
  'quantity.c', 'ranking-table.c', 'subject.c', 'summary.c', 'table.c', 'text-width.c', 'timeline-chart.c',
  'timeline.c',
  'view/flame.c', 'view/listing.c', 'view/trail.c', 'view/window.c',
  fleet_library_sources,
  page,
  dependencies: client_needs,
)
layer_deps += {'client': declare_dependency(link_with: rendering, dependencies: client_needs)}

executable(
  'profctl',
  'advice.c', 'command-diff.c', 'command-dump.c', 'command-explain.c', 'command-push.c', 'command-record.c',
  'command-reload.c', 'command-serve.c', 'command-status.c', 'command-timeline.c', 'command-top.c', 'debug-package.c',
  'dump.c', 'launch.c', 'main.c', 'no-samples.c', 'output.c', 'pending.c', 'progress.c', 'query.c', 'request.c',
  'screen.c', 'targets.c',
  fleet_program_sources,
  'view/draw-flame.c', 'view/draw-listing.c', 'view/draw-strip.c', 'view/draw.c', 'view/keys.c', 'view/pages.c',
  'view/paint.c', 'view/prompt.c', 'view/run.c', 'view/save.c', 'view/snapshot.c', 'view/view.c',
  dependencies: [layer_deps['client'], libcurl, libncurses, dependency('threads')],
  install: true,
)
install_man('profctl.1')
install_data('completion/profctl.bash', rename: 'profctl', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion/profctl.zsh', rename: '_profctl', install_dir: get_option('datadir') / 'zsh/site-functions')
