executable(
  'sandbox-worker', install: true, install_dir: libexec,
  dependencies: [trees_library, ruleset_library, rules_library],
  sources: files(
    'cover.c', 'delete.c', 'kernel.c', 'last-write.c', 'live-mount.c', 'log.c', 'log-overflow.c', 'main.c',
    'measure.c', 'memory.c', 'mount.c', 'ruleset.c', 'secret-command.c', 'secret.c', 'sockets.c', 'survey.c',
    'system.c'))
