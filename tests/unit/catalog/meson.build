uses = daemon_folders
tests = {
  'catalog': ['sim'],
  'code-map': [],
}
