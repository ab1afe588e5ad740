# What the programs say to each other, and the names and paths that they agree on.
needs = [rules_library, systemd]
built = static_library('protocol', dependencies: needs, sources: files(
  'busvalue.c', 'image.c', 'progress.c', 'settings.c', 'tasks.c', 'verifications.c', 'wire.c'))
protocol_library = declare_dependency(link_with: built, dependencies: needs)
