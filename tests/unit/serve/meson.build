uses = ['common', 'daemon/serve']
tests = {
  'server': ['testbed'],
}
