subdir('support')

# An area's meson.build sets `uses`, the folders that its tests link, and `tests`: for each test-NAME.c, its support.
foreach area : [
  'common',
  'roles',
  'capture',
  'symbols',
  'opener',
  'catalog',
  'machine',
  'unwind',
  'waits',
  'store',
  'pipeline',
  'serve',
  'client',
]
  subdir(area)
  foreach name, supports : tests
    needs = [cmocka]
    foreach used : uses
      needs += layers[used]
    endforeach
    foreach support : supports
      needs += support_deps[support]
    endforeach
    test(
      name,
      executable(
        'test-' + name,
        area / 'test-' + name + '.c',
        dependencies: needs,
        export_dynamic: name == 'toy-runtime',  # a runtime is recognised by what it exports
      ),
      protocol: 'tap',
      env: {
        'CMOCKA_MESSAGE_OUTPUT': 'TAP',
        'STORE_VERSION_1': meson.project_source_root() / 'tests/stores/version-1.db',
      },
      timeout: 300,
    )
  endforeach
endforeach
