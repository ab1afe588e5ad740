executable(
  'sandbox-worker', install: true, install_dir: libexec,
  dependencies: [planner_library, ruleset_library],
  sources: files(
    'cover.c', 'delete.c', 'devices.c', 'last-write.c', 'live-mount.c', 'log.c', 'main.c', 'measure.c', 'mount.c',
    'ruleset.c', 'secret.c', 'sockets.c', 'system.c'))
