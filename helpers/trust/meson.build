executable(
  'sandbox-trust', install: true, install_dir: libexec,
  dependencies: [system_library, certificate_library],
  sources: files(
    'keystore.c', 'main.c'))
