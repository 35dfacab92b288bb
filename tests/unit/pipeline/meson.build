uses = daemon_folders
tests = {
  'rate-governor': [],
  'idle-task': [],
}
