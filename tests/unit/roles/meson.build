uses = ['common', 'daemon/roles']
tests = {
  'link': [],
  'requests': ['fake-helpers'],
}
