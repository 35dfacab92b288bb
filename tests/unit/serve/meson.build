uses = daemon_folders
tests = {
}
