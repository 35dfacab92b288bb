# formats/html.c includes the page's files, as lists of numbers.
page = []
foreach part, sources : {
  'markup': files('page/page.html'),
  'style': files('page/page.css'),
  'script': files(
    'page/profile.js',
    'page/tree.js',
    'page/boxes.js',
    'page/words.js',
    'page/state.js',
    'page/search.js',
    'page/flame.js',
    'page/table.js',
    'page/details.js',
    'page/choosers.js',
    'page/time-axis.js',
    'page/header.js',
    'page/page.js',
  ),
}
  page += custom_target(
    input: sources,
    output: 'page-' + part + '.inc',
    command: bytes_to_numbers,
    capture: true,
  )
endforeach

# Each folder is a library, as in the daemon.
client_layers = []
foreach folder : [
  'terminal',
  'analysis',
  'formats',
  'connection',
  'query',
  'view',
  'fleet',
  'commands',
]
  subdir(folder)
  needs = libraries
  foreach used : uses
    needs += layers[used]
  endforeach
  library = static_library('client-' + folder.replace('/', '-'), sources, dependencies: needs)
  layers += {'client/' + folder: declare_dependency(link_with: library, dependencies: needs)}
  client_layers += layers['client/' + folder]
endforeach

executable('profctl', 'main.c', dependencies: client_layers, install: true)
install_man('profctl.1')
datadir = get_option('datadir')
install_data('completion/profctl.bash', rename: 'profctl', install_dir: datadir / 'bash-completion/completions')
install_data('completion/profctl.zsh', rename: '_profctl', install_dir: datadir / 'zsh/site-functions')
