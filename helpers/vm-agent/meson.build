executable(
  'sandbox-vm-agent', install: true, install_dir: libexec, dependencies: guest_library,
  sources: files(
    'audit.c', 'boot.c', 'children.c', 'commands.c', 'connections.c', 'connector.c', 'echoes.c', 'engine.c', 'groups.c',
    'gvisor.c', 'main.c', 'network.c', 'origins.c', 'ports.c', 'programs.c', 'renewal.c', 'root.c', 'seccheck.c',
    'shares.c', 'shutdown.c', 'traps.c', 'truncation.c', 'watches.c', 'writes.c'))
