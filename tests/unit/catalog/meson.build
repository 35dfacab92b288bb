uses = ['common', 'daemon/catalog', 'daemon/runtime']
tests = {
  'catalog': ['sim'],
  'code-map': [],
  'code-walks': ['made-jvm'],
  'interpreters': ['fake-helpers'],
  'site-index': [],
  'v8-collector': ['made-v8'],
}
