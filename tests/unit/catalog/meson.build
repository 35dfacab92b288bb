uses = ['common', 'daemon/catalog', 'daemon/runtime']
tests = {
  'catalog': ['sim'],
  'code-map': [],
  'interpreters': ['fake-helpers'],
}
