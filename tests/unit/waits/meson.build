uses = ['common', 'daemon/waits']
tests = {
  'reason': [],
}
