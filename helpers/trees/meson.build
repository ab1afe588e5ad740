executable(
  'sandbox-trees', install: true, install_dir: libexec,
  dependencies: [patch_library],
  sources: files(
    'copy.c', 'drafts.c', 'flush.c', 'held-jobs.c', 'journal.c', 'layers.c', 'main.c', 'merge.c', 'moves.c', 'open-files.c',
    'review-jobs.c', 'review.c', 'shown.c', 'steps.c', 'switched.c', 'views.c', 'watch.c',
    'git/base.c', 'git/export.c', 'git/follow.c', 'git/forward.c', 'git/gitdir.c', 'git/import.c', 'git/merge-commit.c',
    'git/repositories.c', 'git/reset.c', 'git/risky-commits.c', 'git/shadow.c', 'git/transfer.c', 'git/unapplied.c',
    'git/uncommitted.c'))
