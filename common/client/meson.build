# Calling the daemon over the bus, and printing what it answers.
needs = [protocol_library, json]
built = static_library('client', dependencies: needs, sources: files(
  'daemon.c', 'print.c'))
client_library = declare_dependency(link_with: built, dependencies: needs)
