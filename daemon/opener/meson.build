sources = files(
  'bpf-list.c',
  'btrfs-versions.c',
  'cgroup-lookup.c',
  'counters.c',
  'debug-file.c',
  'file-audience.c',
  'file-birth.c',
  'file-open.c',
  'files.c',
  'jit-follow.c',
  'opener.c',
  'snapshot-read.c',
  'threads.c',
)
uses = ['common']
libraries = [threads]
