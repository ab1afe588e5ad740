executable(
  'sandbox-engine', install: true, install_dir: libexec, dependencies: base_library,
  sources: files('daemons.c', 'keeper.c', 'refusal.c'))
executable(
  'sandbox-runc', install: true, install_dir: libexec, dependencies: [base_library, json],
  sources: files('authority.c', 'bundle.c', 'runc.c'))
executable(
  'sandbox-crun', install: true, install_dir: libexec, dependencies: [base_library, json],
  sources: files('authority.c', 'bundle.c', 'crun.c'))
install_data('devcontainer', 'sandbox-build', install_dir: libexec, install_mode: 'rwxr-xr-x')
