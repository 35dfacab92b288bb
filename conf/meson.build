meson.add_install_script('install-config', files('profd.conf'), config_dir)
