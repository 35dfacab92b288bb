uses = daemon_folders
tests = {
  'link': [],
}
