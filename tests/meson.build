cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
  subdir('stores')
  subdir('fuzz')
endif
subdir('bench')
executable('shop', 'demo/shop.c', override_options: ['debug=true', 'b_sanitize=none'], build_by_default: false)
