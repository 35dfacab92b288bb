uses = daemon_folders
tests = {
  'history': ['sim'],
  'store': ['sim', 'station'],
  'store-times': ['sim', 'station'],
  'store-faults': ['sim', 'station'],
  'store-damage': ['sim', 'station'],
  'store-random': ['sim', 'station'],
  'store-kills': ['sim', 'station'],
}
