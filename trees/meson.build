# The worker, the guard and the checkpoints share these.
trees_library = static_library('trees', dependencies: [common, json], sources: files(
  'contents.c', 'swap.c', 'writers.c',
  '../helpers/guard/git-config.c', '../helpers/guard/git-settings.c', '../helpers/guard/private.c', 'folder.c',
  'git-index.c', 'held.c', 'hiding.c', 'named.c', 'node.c', 'redaction.c', 'overlay.c', 'project.c', 'refs.c', 'risk.c', 'survey.c'))

libgit2 = dependency('libgit2', version: '>= 1.5', include_type: 'system')
patching = files('change.c', 'compare.c', 'digest.c', 'hints.c', 'patch.c', 'renames.c')

reviewing = files(
  'git/base.c', 'git/export.c', 'git/forward.c', 'git/gitdir.c', 'git/import.c', 'git/merge-commit.c',
  'git/repositories.c', 'git/reset.c', 'git/risky-commits.c', 'git/shadow.c', 'git/transfer.c', 'git/unapplied.c',
  'git/uncommitted.c', 'moves.c', 'shown.c', 'views.c')

executable('sandbox-trees', patching, link_with: trees_library, install: true, install_dir: libexec,
           dependencies: [common, crypto, json, libgit2],
           sources: files('../files/progress.c', 'copy.c', 'flush.c', 'held-jobs.c', 'journal.c', 'layers.c',
                          'main.c', 'merge.c', 'review.c', 'steps.c', 'switched.c') + reviewing)
