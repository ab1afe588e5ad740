# What init and the agent in a virtual machine both need: the channel between them, and the adapting of a root's /etc.
needs = [spawn_library]
built = static_library('guest', dependencies: needs, sources: files(
  'channel.c', 'etc.c', 'relay.c'))
guest_library = declare_dependency(link_with: built, dependencies: needs)
