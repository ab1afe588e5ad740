executable(
  'sandbox-image', install: true, install_dir: libexec,
  dependencies: [system_library, crypto, json, zlib, dependency('libseccomp'),
                 dependency('libarchive', include_type: 'system')],
  sources: files(
    'apt.c', 'confine.c', 'main.c', 'manifest.c', 'pack.c', 'source.c', 'stream.c', 'unpack.c'))
