# It needs no process, so that it can be tested alone.
built = static_library('spawn-events', 'spawn/event.c', dependencies: system_library)
spawn_events = declare_dependency(link_with: built, dependencies: system_library)

executable(
  'sandbox-init', install: true, install_dir: libexec,
  dependencies: [spawn_events, dependency('libseccomp'), dependency('libmnl')],
  sources: files(
    'dispatch.c', 'main.c',
    'base/loop.c',
    'confine/abi.c', 'confine/caller.c', 'confine/calls.c', 'confine/cgroup.c', 'confine/children.c',
    'confine/confine.c', 'confine/filter.c', 'confine/guard.c', 'confine/image-files.c', 'confine/openat2.c',
    'confine/image.c', 'confine/kernel-views.c', 'confine/netns.c', 'confine/public-files.c', 'confine/removal.c',
    'confine/root.c', 'confine/screen.c', 'confine/set-id.c', 'confine/syscalls.c',
    'session/client.c', 'session/command.c', 'session/daemon.c', 'session/lease.c', 'session/modes.c',
    'session/output.c', 'session/requests.c',
    'spawn/child.c', 'spawn/linger.c', 'spawn/processes.c', 'spawn/streams.c'))
