cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
  subdir('stores')
  subdir('fuzz')
endif
subdir('bench')
