executable(
  'sandbox-files', install: true, install_dir: libexec,
  dependencies: [system_library, dependency('libarchive', include_type: 'system')],
  sources: files(
    'archive.c', 'browser.c', 'clipboard.c', 'connect.c', 'copy.c', 'draft.c', 'entries.c', 'failure.c', 'furnish.c',
    'main.c', 'pack.c', 'service.c', 'single.c', 'sshd.c', 'stream.c', 'unpack.c', 'verify.c', 'walk.c', 'watch.c'))
