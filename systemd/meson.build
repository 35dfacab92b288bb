foreach unit : ['profd.service', 'profd-serve.service', 'profd-push.service']
  configure_file(
    input: unit + '.in',
    output: unit,
    configuration: {'bindir': prefix / get_option('bindir'), 'config_dir': config_dir},
    install_dir: prefix / 'lib/systemd/system',
  )
endforeach
install_data('profd.socket', install_dir: prefix / 'lib/systemd/system')
install_data('sysusers.conf', rename: 'profd.conf', install_dir: prefix / 'lib/sysusers.d')
