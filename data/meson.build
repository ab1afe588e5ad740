install_data('agent-hints.conf', 'credentials', 'git-settings', 'public-files', 'risky-files', 'shell.sh',
             'toolchains.conf', install_dir: data)
install_subdir('agents', install_dir: data)
install_subdir('templates', install_dir: data)
# An example, so that installing again never replaces an administrator's file.
install_data('sandboxd.conf', rename: 'sandboxd.conf.example', install_dir: data)
install_emptydir(folders['CONFIG_FOLDER'] / 'sandboxd.conf.d')
install_emptydir(folders['CONFIG_FOLDER'] / 'templates')
install_data('sandboxd.catalog', install_dir: system / 'lib/systemd/catalog')
