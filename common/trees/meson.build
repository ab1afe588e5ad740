# Reading and changing a tree that a sandbox may have shaped.
needs = [system_library, json]
built = static_library('trees', dependencies: needs, sources: files(
  'contents.c', 'crew.c', 'folder.c', 'git-config.c', 'git-index.c', 'git-settings.c', 'held.c', 'hiding.c', 'named.c', 'node.c',
  'overlay.c', 'private.c', 'project.c', 'redaction.c', 'refs.c', 'risk.c', 'survey.c', 'swap.c', 'writers.c'))
trees_library = declare_dependency(link_with: built, dependencies: needs)
