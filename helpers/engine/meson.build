executable(
  'sandbox-engine', install: true, install_dir: libexec, dependencies: base_library,
  sources: files('daemons.c', 'keeper.c', 'refusal.c'))
executable(
  'sandbox-runc', install: true, install_dir: libexec, dependencies: [base_library, json],
  sources: files('authority.c', 'runc.c'))
