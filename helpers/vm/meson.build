executable(
  'sandbox-vm', install: true, install_dir: libexec,
  dependencies: [system_library, json, dependency('libarchive', include_type: 'system')],
  sources: files(
    'disk.c', 'file-servers.c', 'gvisor.c', 'initramfs.c', 'main.c', 'modules.c', 'monitor.c', 'qemu.c', 'saving.c',
    'seccheck.c', 'stamps.c', 'start.c', 'unpack.c'))
