executable(
  'sandbox-guard', install: true, install_dir: libexec,
  dependencies: [trees_library, dependency('fuse3', version: '>= 3.11', include_type: 'system')],
  sources: files(
    'begin.c', 'disarm.c', 'duties.c', 'git-index.c', 'git-names.c', 'hidden.c', 'ignore.c', 'links.c', 'lookups.c',
    'main.c', 'mirror-find.c', 'mirror-write.c', 'mirror.c', 'mounts.c', 'notes.c', 'opens.c', 'place.c', 'places.c',
    'redacted.c', 'roots.c', 'serve.c', 'watch.c', 'written.c'))
