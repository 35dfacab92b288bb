uses = daemon_folders
tests = {
  'symbols': [],
  'dwarf-index': [],
  'code-flow': [],
}
