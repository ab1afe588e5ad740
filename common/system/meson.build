# Accounts, privilege, the dispatcher of jobs, mounts, and which of the host's files a sandbox may see.
needs = [protocol_library]
built = static_library('system', dependencies: needs, sources: files(
  'account.c', 'copies.c', 'credentials.c', 'devices.c', 'dispatch.c', 'homes.c', 'inside.c', 'loopback.c',
  'mount-table.c', 'mount.c', 'never.c', 'pins.c', 'privilege.c', 'public.c', 'screen.c', 'sockets.c', 'trace.c',
  'user-program.c', 'userns.c', 'vm-parts.c', 'workspace.c', 'writable.c'))
system_library = declare_dependency(link_with: built, dependencies: needs)
