# Calling the daemon over the bus, and printing what it answers.
needs = [protocol_library, json]
built = static_library('client', dependencies: needs, sources: files(
  'connection.c', 'daemon.c', 'marshal.c', 'print.c'))
client_library = declare_dependency(link_with: built, dependencies: needs)
