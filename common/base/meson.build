# Errors, text, paths, dictionaries and fibers: what every program needs.
needs = [declare_dependency(include_directories: top), glib, threads]
built = static_library('base', dependencies: needs, sources: files(
  'budget.c', 'bytes.c', 'codec.c', 'dict.c', 'fiber.c', 'flat-dict.c', 'ini.c', 'path.c', 'pattern.c', 'quantity.c',
  'text.c', 'util.c'))
base_library = declare_dependency(link_with: built, dependencies: needs)
