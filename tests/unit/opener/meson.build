uses = daemon_folders
tests = {
  'file-open': [],
}
