# These need no process, so that they can be fuzzed alone.
built = static_library('remote-spawner', 'vm/backlog.c', 'vm/remote.c', dependencies: guest_library)
remote_spawner = declare_dependency(link_with: built, dependencies: guest_library)

executable(
  'sandbox-init', install: true, install_dir: libexec,
  dependencies: [remote_spawner, dependency('libseccomp'), dependency('libmnl')],
  sources: files(
    'dispatch.c', 'main.c',
    'confine/abi.c', 'confine/caller.c', 'confine/calls.c', 'confine/cgroup.c', 'confine/children.c',
    'confine/confine.c', 'confine/filter.c', 'confine/guard.c', 'confine/home.c', 'confine/image.c',
    'confine/kernel-views.c', 'confine/making.c', 'confine/mounts.c', 'confine/netns.c', 'confine/openat2.c',
    'confine/public-files.c', 'confine/removal.c', 'confine/root.c', 'confine/runsc.c', 'confine/screen.c',
    'confine/set-id.c', 'confine/syscalls.c', 'confine/special-files.c', 'confine/times.c', 'confine/tree.c',
    'confine/truncation.c',
    'session/client.c', 'session/command.c', 'session/daemon.c', 'session/lease.c', 'session/modes.c',
    'session/output.c', 'session/requests.c', 'session/saved.c',
    'vm/console.c', 'vm/gofer.c', 'vm/launcher.c', 'vm/machine.c', 'vm/ports.c', 'vm/queries.c', 'vm/saving.c',
    'vm/shares.c', 'vm/status.c', 'vm/watches.c'))
