sources = files(
  'record-splitter.c',
  'recording-events.c',
  'recording-header.c',
  'recording.c',
)
uses = ['common', 'daemon/capture', 'daemon/capture/perf']
libraries = [libzstd]
