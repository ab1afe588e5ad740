# Comparing two trees, and writing the patch. It is apart from the above because libgit2 is slow to load.
needs = [trees_library, crypto, dependency('libgit2', version: '>= 1.5', include_type: 'system')]
built = static_library('patch', dependencies: needs, sources: files(
  'change.c', 'compare.c', 'digest.c', 'hints.c', 'listing.c', 'patch.c', 'renames.c'))
patch_library = declare_dependency(link_with: built, dependencies: needs)
