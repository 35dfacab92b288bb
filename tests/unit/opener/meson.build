uses = ['common', 'daemon/capture', 'daemon/capture/proc', 'daemon/opener']
tests = {
  'file-open': [],
  'snapshot': [],
}
