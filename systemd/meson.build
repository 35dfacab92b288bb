configure_file(
  input: 'profd.service.in',
  output: 'profd.service',
  configuration: {'bindir': prefix / get_option('bindir')},
  install_dir: prefix / 'lib/systemd/system',
)
