# Running commands in a poll() loop: for init, and for the agent in a virtual machine.
needs = [system_library]
built = static_library('spawn', dependencies: needs, sources: files(
  'child.c', 'event.c', 'keys.c', 'linger.c', 'loop.c', 'processes.c', 'request.c', 'streams.c'))
spawn_library = declare_dependency(link_with: built, dependencies: needs)
