# All but the bus and main(), so that the unit tests can link it.
needs = [system_library, units_library]
built = static_library('service', dependencies: needs, sources: files(
  'backend/namespaces/cgroup.c', 'backend/namespaces/children.c', 'backend/namespaces/covers.c',
  'backend/namespaces/guard-roots.c', 'backend/namespaces/guard.c', 'backend/namespaces/link.c',
  'lifecycle/archive.c', 'lifecycle/exec-request.c', 'lifecycle/lifecycle.c', 'lifecycle/monitor.c',
  'lifecycle/pool.c', 'lifecycle/process.c', 'lifecycle/runtime.c', 'lifecycle/timers.c', 'lifecycle/vacancy.c',
  'model/audit.c', 'model/history.c', 'model/operation.c', 'model/sandbox.c', 'model/store.c', 'model/workers.c',
  'net/egress.c', 'net/hosts.c', 'net/netns.c', 'net/network.c', 'net/ports.c', 'net/questions.c', 'net/rules.c',
  'net/secret-uses.c', 'net/trust-files.c',
  'ops/apply.c', 'ops/base.c', 'ops/change.c', 'ops/checkpoint.c', 'ops/create.c', 'ops/derive.c', 'ops/describe.c',
  'ops/diagnose.c', 'ops/direct.c', 'ops/explain.c', 'ops/follow-git.c', 'ops/hide.c', 'ops/image-import.c',
  'ops/image-roots.c', 'ops/move.c', 'ops/planner.c', 'ops/prepare.c', 'ops/reload.c', 'ops/replan.c',
  'ops/review-job.c', 'ops/review.c', 'ops/risky.c', 'ops/secrets.c', 'ops/shares.c', 'ops/snapshot.c',
  'ops/summary.c', 'ops/trash-holds.c', 'ops/trash-restore.c', 'ops/trash.c', 'ops/undo.c', 'ops/writers.c',
  'policy/admission.c', 'policy/policy-file.c', 'policy/policy.c', 'policy/trust.c',
  'secrets/lending.c', 'secrets/values.c', 'secrets/vault.c',
  'storage/checkpoint-care.c', 'storage/checkpoint-store.c', 'storage/checkpoint-thinning.c', 'storage/disk.c',
  'storage/id-blocks.c', 'storage/images.c', 'storage/layers.c', 'storage/trash-care.c', 'storage/trash-store.c',
  'storage/tree.c', 'storage/volume.c', 'storage/writable-store.c'))
service_library = declare_dependency(link_with: built, dependencies: needs)

executable('sandboxd', 'main.c', dependencies: service_library, install: true, install_dir: libexec, sources: files(
  'bus/checkpoints.c', 'bus/events.c', 'bus/gate.c', 'bus/images.c', 'bus/job.c', 'bus/manager.c', 'bus/process.c',
  'bus/sandbox.c', 'bus/senders.c', 'bus/unread.c', 'bus/work.c'))
install_symlink('sandboxd', pointing_to: libexec / 'sandboxd', install_dir: get_option('sbindir'))
