uses = daemon_folders
tests = {
  'command-line': [],
  'machine': ['sim'],
  'machine-random': ['sim'],
}
