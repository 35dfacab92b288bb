uses = daemon_folders
tests = {
  'announced': [],
  'catalog': ['sim'],
}
