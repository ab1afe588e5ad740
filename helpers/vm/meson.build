executable(
  'sandbox-vm', install: true, install_dir: libexec,
  dependencies: [system_library, dependency('libarchive', include_type: 'system')],
  sources: files('disk.c', 'file-servers.c', 'initramfs.c', 'main.c', 'modules.c', 'qemu.c', 'unpack.c'))
