built = static_library('units', 'systemd.c', 'transient.c', dependencies: protocol_library)
units_library = declare_dependency(link_with: built, dependencies: protocol_library)

units = system / 'lib/systemd/system'
configure_file(input: 'sandboxd.service.in', output: 'sandboxd.service', install_dir: units,
               configuration: {'libexec': libexec, 'busctl': programs['BUSCTL_PATH']})
install_data('sandbox.slice', install_dir: units)
install_subdir('sandbox-.slice.d', install_dir: units)
install_data('sandboxd.sysusers', rename: 'sandboxd.conf', install_dir: system / 'lib/sysusers.d')
