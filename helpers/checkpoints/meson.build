needs = [trees_library, crypto]
built = static_library('checkpoints', dependencies: needs, sources: files(
  'history.c', 'listing.c', 'pack.c', 'rebuildable.c', 'scan.c', 'session.c'))
checkpoints_library = declare_dependency(link_with: built, dependencies: needs)

# Every start runs the first, so it does without libgit2, which takes longer to load than a small project to scan.
executable('sandbox-checkpoint', 'collect.c', 'main-checkpoint.c', dependencies: checkpoints_library, install: true,
           install_dir: libexec)
executable('sandbox-undo', 'commits.c', 'diff.c', 'difference.c', 'git-summary.c', 'keeping.c', 'main-undo.c',
           'repository.c', 'restore.c', 'staging.c', 'undo.c', 'worktrees.c',
           dependencies: [checkpoints_library, patch_library], install: true, install_dir: libexec)
