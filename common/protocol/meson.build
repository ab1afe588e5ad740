# The GLib client library links this too, so it needs nothing but GLib.
needs = [declare_dependency(include_directories: top), glib]
built = static_library('exit-line', 'exit-line.c', dependencies: needs)
exit_line_library = declare_dependency(link_with: built, dependencies: needs)

# What the programs say to each other, and the names and paths that they agree on.
needs = [exit_line_library, rules_library, systemd]
built = static_library('protocol', dependencies: needs, sources: files(
  'bus-names.c', 'busvalue.c', 'image.c', 'isolation.c', 'layout.c', 'memory.c', 'program-file.c', 'progress.c', 'settings.c',
  'tasks.c', 'verifications.c', 'wire.c'))
protocol_library = declare_dependency(link_with: built, dependencies: needs)
