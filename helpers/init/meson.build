executable(
  'sandbox-init', install: true, install_dir: libexec,
  dependencies: [system_library, dependency('libseccomp'), dependency('libmnl')],
  sources: files(
    'calls.c', 'child.c', 'client.c', 'command.c', 'daemon.c', 'guard.c', 'image-files.c', 'image.c', 'kernel-views.c',
    'linger.c', 'loop.c', 'main.c', 'modes.c', 'netns.c', 'output.c', 'public-files.c', 'removal.c', 'root.c',
    'screen.c', 'set-id.c', 'spare.c', 'syscalls.c'))
