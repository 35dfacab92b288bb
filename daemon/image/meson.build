layer_sources = files(
  'announced.c', 'answer-texts.c', 'arm64-decode.c', 'arm64-flow.c', 'arm64-look-ahead.c', 'arm64-rule.c',
  'bare-code.c', 'btrfs-versions.c', 'catalog-answers.c', 'catalog-jobs.c', 'catalog-order.c', 'catalog-watched.c',
  'catalog.c', 'cfi.c', 'code-flow.c', 'debug-file.c', 'debug-match.c', 'demangle.c', 'derived-rule.c', 'dwarf-file.c',
  'dwarf-index.c', 'dwarf-names.c', 'dwarf-unit.c', 'elf-file.c', 'elf-load.c', 'file-audience.c', 'file-birth.c',
  'file-open.c', 'file-watch.c', 'go-table.c', 'image.c', 'java-options.c', 'jit-bounds.c', 'jit-follow.c',
  'jit-parse.c', 'jit.c', 'kernel-code.c', 'locator.c', 'mapping.c', 'namer.c', 'pieces.c', 'plt.c', 'runtime-table.c',
  'symtab-elf.c', 'symtab-kernel.c', 'symtab.c', 'table-cache.c', 'unwind-tables.c', 'x86-decode.c', 'x86-flow.c',
)
layer_needs = [libelf, libdw, libiberty, liblzma, libzstd]
