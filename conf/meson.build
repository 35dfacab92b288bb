foreach config : files('profd.conf', 'fleet.conf')
  meson.add_install_script('install-config', config, config_dir)
endforeach
install_man('profd.conf.5')
