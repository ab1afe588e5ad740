install_data('org.sandboxd.Sandboxd1.conf', install_dir: system / 'share/dbus-1/system.d')
install_data('org.sandboxd.Sandboxd1.service', install_dir: system / 'share/dbus-1/system-services')
install_data('org.sandboxd.Job1.xml', 'org.sandboxd.Manager1.xml', 'org.sandboxd.Process1.xml',
             'org.sandboxd.Sandbox1.xml', install_dir: system / 'share/dbus-1/interfaces')
install_data('org.sandboxd.policy', install_dir: system / 'share/polkit-1/actions')
install_data('50-sandboxd.rules', install_dir: system / 'share/polkit-1/rules.d')
