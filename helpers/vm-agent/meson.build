executable(
  'sandbox-vm-agent', install: true, install_dir: libexec, dependencies: guest_library,
  sources: files(
    'boot.c', 'children.c', 'commands.c', 'connections.c', 'echoes.c', 'engine.c', 'groups.c', 'gvisor.c', 'main.c',
    'network.c', 'origins.c', 'ports.c', 'renewal.c', 'root.c', 'shares.c', 'shutdown.c', 'traps.c', 'truncation.c',
    'watches.c', 'writes.c'))
