layer_sources = files(
  'bpf-list.c', 'budget.c', 'cgroup-lookup.c', 'counters.c', 'decoder.c', 'drain.c', 'event-names.c', 'event-probe.c',
  'event-roster.c', 'event-spec.c', 'multiplexing.c', 'notices.c', 'pid-namespace.c', 'recording-header.c', 'recording.c', 'ring.c',
  'snapshot-read.c', 'snapshot.c', 'turns.c',
  'record-splitter.c', 'recording-events.c', 'sample-format.c', 'skid.c',
)
layer_needs = [libzstd]
