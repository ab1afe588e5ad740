# All but the bus and main(), so that the unit tests can link it.
needs = [system_library, units_library, bpf]
built = static_library('service', dependencies: needs, sources: files(
  'audit/entries.c', 'audit/file.c', 'audit/guest.c', 'audit/paths.c', 'audit/programs.c', 'audit/recorder.c',
  'audit/running.c', 'audit/trail.c',
  'backend/backend.c', 'backend/freeze.c', 'backend/link.c', 'backend/netns.c',
  'backend/guard/covers.c', 'backend/guard/guard.c', 'backend/guard/roots.c',
  'backend/guest/guest.c', 'backend/gvisor/gvisor.c',
  'backend/namespaces/cgroup.c', 'backend/namespaces/commands.c', 'backend/namespaces/inside.c',
  'backend/namespaces/namespaces.c',
  'backend/vm/sizes.c', 'backend/vm/vm.c',
  'lifecycle/archive.c', 'lifecycle/blanks.c', 'lifecycle/exec-request.c', 'lifecycle/lifecycle.c',
  'lifecycle/machine.c', 'lifecycle/monitor.c', 'lifecycle/orphans.c', 'lifecycle/pool.c', 'lifecycle/process.c',
  'lifecycle/risky.c', 'lifecycle/runtime.c', 'lifecycle/saving.c', 'lifecycle/services.c', 'lifecycle/suspend.c',
  'lifecycle/timers.c', 'lifecycle/verification.c',
  'model/audit.c', 'model/commands.c', 'model/history.c', 'model/hosts.c', 'model/labels.c', 'model/operation.c',
  'model/plan.c', 'model/project.c', 'model/record.c', 'model/rules.c', 'model/sandbox.c', 'model/store.c',
  'model/usage.c', 'model/workers.c',
  'model/audit-budget.c', 'model/audit-overflow.c', 'model/diagnostics.c', 'model/heap.c',
  'net/activation.c', 'net/egress.c', 'net/network.c', 'net/ports.c', 'net/questions.c', 'net/rules.c',
  'net/origin.c', 'net/secret-uses.c', 'net/suggest.c', 'net/trust-files.c',
  'ops/agreement.c',
  'ops/apply.c', 'ops/capture.c', 'ops/change.c', 'ops/copies.c', 'ops/create.c', 'ops/derive.c', 'ops/describe.c',
  'ops/diagnose.c', 'ops/direct.c', 'ops/explain.c', 'ops/follow-git.c', 'ops/fork.c', 'ops/image-export.c',
  'ops/image-import.c', 'ops/image-roots.c', 'ops/inside.c', 'ops/isolate.c', 'ops/move.c', 'ops/option-edits.c',
  'ops/planner.c', 'ops/prepare.c', 'ops/reconfigure.c', 'ops/reload.c', 'ops/replan.c', 'ops/review.c',
  'ops/secrets.c', 'ops/services.c', 'ops/shares.c', 'ops/snapshot.c', 'ops/standby.c', 'ops/summary.c', 'ops/take-back.c',
  'ops/trash-restore.c', 'ops/trash.c', 'ops/trust.c', 'ops/undo.c',
  'policy/admission.c', 'policy/limits.c', 'policy/pace.c', 'policy/policy-file.c', 'policy/policy.c',
  'policy/turns.c',
  'secrets/lending.c', 'secrets/values.c', 'secrets/vault.c',
  'storage/base.c', 'storage/checkpoint-care.c', 'storage/checkpoint-store.c', 'storage/checkpoint-thinning.c',
  'storage/checkpoint.c', 'storage/disk.c', 'storage/id-blocks.c', 'storage/images.c', 'storage/layers.c',
  'storage/private.c', 'storage/review-job.c', 'storage/trash-care.c', 'storage/trash-holds.c', 'storage/trash-put.c',
  'storage/trash-store.c', 'storage/tree.c', 'storage/unapplied.c', 'storage/volume.c', 'storage/writable-store.c',
  'storage/memories.c', 'storage/writers.c'))
service_library = declare_dependency(link_with: built, dependencies: needs)

executable('sandboxd', 'main.c', dependencies: service_library, install: true, install_dir: libexec, sources: files(
  'bus/checkpoints.c', 'bus/events.c', 'bus/gate.c', 'bus/images.c', 'bus/job.c', 'bus/manager.c', 'bus/process.c',
  'bus/sandbox.c', 'bus/senders.c', 'bus/unread.c', 'bus/work.c'))
install_symlink('sandboxd', pointing_to: libexec / 'sandboxd', install_dir: get_option('sbindir'))
