uses = ['common', 'daemon/catalog']
tests = {
  'catalog': ['sim'],
  'code-map': [],
}
