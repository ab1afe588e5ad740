executable(
  'sandbox-notify', install: true, install_dir: libexec,
  dependencies: [client_library],
  sources: files(
    'desktop.c', 'main.c', 'notices.c'))

user_units = system / 'lib/systemd/user'
configure_file(input: 'sandbox-notify.service.in', output: 'sandbox-notify.service',
               configuration: {'libexec': libexec}, install_dir: user_units)
install_symlink('sandbox-notify.service', pointing_to: '../sandbox-notify.service',
                install_dir: user_units / 'graphical-session.target.wants')
