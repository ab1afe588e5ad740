# It runs in any image, so it is linked statically.
executable('sandbox-guest', 'main.c', 'sudo.c', include_directories: top, c_args: '-fPIE', link_args: '-static-pie',
           pie: false, override_options: ['b_sanitize=none'], install: true, install_dir: libexec)
install_data('devcontainer-setup', install_dir: libexec, install_mode: 'rwxr-xr-x')
