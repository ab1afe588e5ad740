needs = [protocol_library, json, dependency('libnftables')]
ruleset_library = declare_dependency(link_with: static_library('ruleset', 'ruleset.c', dependencies: needs),
                                     dependencies: needs)
install_data('sandbox.nft', install_dir: data)
