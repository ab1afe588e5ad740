project('sandboxd', 'c', version: '0.1.0', meson_version: '>= 1.0',
        default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true', 'prefix=/usr'])

cc = meson.get_compiler('c')
prefix = get_option('prefix')
libexec = prefix / get_option('libexecdir') / 'sandboxd'
data = prefix / get_option('datadir') / 'sandboxd'
system = get_option('system_prefix')

folders = {
  'LIBEXEC_FOLDER': libexec,
  'DATA_FOLDER': data,
  'CONFIG_FOLDER': prefix / get_option('sysconfdir') / 'sandboxd',
  'STATE_FOLDER': prefix / get_option('localstatedir') / 'lib/sandboxd',
  'RUN_FOLDER': '/run/sandboxd',
  'VERSION': meson.project_version(),
}
foreach name, value : folders
  add_project_arguments('-D@0@="@1@"'.format(name, value), language: 'c')
endforeach
add_project_arguments(
  '-D_GNU_SOURCE', '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74', '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74',
  cc.get_supported_arguments('-Wno-unused-parameter', '-Wno-missing-field-initializers', '-Wshadow', '-Wformat=2',
                             '-Wmissing-prototypes', '-Wvla', '-fstack-protector-strong', '-fstack-clash-protection'),
  language: 'c')
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

glib = dependency('glib-2.0', version: '>= 2.74', include_type: 'system')
systemd = dependency('libsystemd', version: '>= 252')
json = dependency('json-c', include_type: 'system')
nftables = dependency('libnftables')
threads = dependency('threads')
crypto = dependency('libcrypto', version: '>= 3.0')

# Debian 12 ships llhttp only as source, in node-llhttp.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(include_directories: llhttp_headers, link_with: static_library(
    'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
    include_directories: llhttp_headers, c_args: ['-DLLHTTP_STRICT_MODE=1', '-w']))
endif

common_library = static_library('common', dependencies: [glib, systemd, threads], sources: files(
  'common/address.c', 'common/budget.c', 'common/busvalue.c', 'common/bytes.c', 'common/dict.c', 'common/fiber.c',
  'common/image.c', 'common/ini.c', 'common/known-secrets.c', 'common/mount.c', 'common/path.c',
  'common/privilege.c', 'common/proxy.c', 'common/public.c', 'common/quantity.c', 'common/resolve.c',
  'common/rule-kinds.c', 'common/rule.c', 'common/settings.c', 'common/standin.c', 'common/tasks.c', 'common/text.c',
  'common/trace.c', 'common/userns.c', 'common/util.c', 'common/verdict.c', 'common/web-path.c', 'common/web-rule.c',
  'common/credentials.c', 'common/mount-table.c', 'common/pattern.c', 'common/screen.c', 'common/writable.c',
  'common/verifications.c', 'common/web-verdict.c', 'common/wire.c'))
common = declare_dependency(link_with: common_library, dependencies: [glib, systemd, threads],
                            include_directories: '.')

subdir('files')
subdir('images')
subdir('trees')
subdir('helpers/guard')
subdir('helpers/checkpoints')

client = files('cli/daemon.c', 'cli/print.c')
executable('sandboxctl', client, dependencies: [common, json], install: true, sources: files(
  'cli/agent-access.c', 'cli/agent-callback.c', 'cli/agent-copy.c', 'cli/agent-file.c', 'cli/agent-host.c',
  'cli/agent-inside.c', 'cli/agent-note.c', 'cli/agent-program.c', 'cli/agent-sign-in.c', 'cli/agent.c',
  'cli/arguments.c', 'cli/complete.c', 'cli/copy.c', 'cli/doctor.c', 'cli/image.c',
  'cli/import-claude.c', 'cli/import-devcontainer-commands.c', 'cli/import-devcontainer-environment.c',
  'cli/import-devcontainer-ports.c', 'cli/import-devcontainer-text.c', 'cli/import-devcontainer.c',
  'cli/import-draft.c', 'cli/import-hosts.c', 'cli/import-json.c', 'cli/import-paths.c', 'cli/import-srt.c',
  'cli/import.c', 'cli/job.c', 'cli/main.c', 'cli/manage.c', 'cli/mcp-actions.c', 'cli/mcp-call.c',
  'cli/mcp-command.c', 'cli/mcp-rpc.c', 'cli/mcp-tools.c', 'cli/mcp.c', 'cli/network.c', 'cli/notes.c',
  'cli/policy.c', 'cli/processes.c', 'cli/project.c', 'cli/pull.c', 'cli/question.c', 'cli/report-gaps.c',
  'cli/report-gather.c', 'cli/report-html.c', 'cli/report-log.c', 'cli/report-markup.c', 'cli/report-patch.c',
  'cli/report-summary.c', 'cli/report-view.c', 'cli/report.c', 'cli/requests.c', 'cli/run.c',
  'cli/scratch.c', 'cli/secret.c', 'cli/session.c', 'cli/show.c', 'cli/snapshots.c', 'cli/ssh-client.c',
  'cli/ssh-config.c', 'cli/ssh-proxy.c', 'cli/status.c', 'cli/terminal-filter.c',
  'cli/verbs/apply.c', 'cli/verbs/changes.c', 'cli/verbs/diff.c', 'cli/verbs/discard.c', 'cli/verbs/trash.c',
  'cli/verbs/undo.c', 'cli/verbs/verify.c'))

executable('sandboxd', dependencies: common, install: true, install_dir: libexec, sources: files(
  'service/backend/covers.c', 'service/backend/guard-roots.c', 'service/backend/guard.c',
  'service/bus/checkpoints.c', 'service/ops/checkpoint.c', 'service/ops/direct.c', 'service/ops/undo.c', 'service/ops/writers.c',
  'service/storage/checkpoint-care.c', 'service/storage/checkpoint-store.c', 'service/storage/checkpoint-thinning.c',
  'service/ops/trash.c', 'service/ops/trash-holds.c', 'service/ops/trash-restore.c',
  'service/storage/trash-care.c', 'service/storage/trash-store.c', 'service/storage/writable-store.c',
  'service/archive.c', 'service/audit.c', 'service/bus/events.c', 'service/bus/gate.c', 'service/bus/images.c',
  'service/bus/job.c', 'service/bus/manager.c', 'service/bus/process.c', 'service/bus/sandbox.c',
  'service/bus/senders.c', 'service/bus/unread.c', 'service/bus/work.c', 'service/change.c', 'service/children.c',
  'service/create.c', 'service/describe.c', 'service/diagnose.c', 'service/disk.c', 'service/exec-request.c',
  'service/history.c', 'service/image/blocks.c', 'service/image/images.c', 'service/image/import.c',
  'service/image/roots.c', 'service/lifecycle.c', 'service/limits.c', 'service/link.c', 'service/main.c',
  'service/monitor.c', 'service/net/egress.c', 'service/net/hosts.c', 'service/net/netns.c', 'service/net/network.c',
  'service/net/ports.c', 'service/net/questions.c', 'service/net/rules.c', 'service/operation.c', 'service/planner.c',
  'service/ops/follow-git.c', 'service/ops/hide.c', 'service/ops/move.c',
  'service/policy/admission.c', 'service/policy/explain.c', 'service/policy/policy-file.c', 'service/policy/policy.c',
  'service/policy/reload.c', 'service/policy/trust.c', 'service/pool.c', 'service/process.c', 'service/replan.c',
  'service/runtime.c', 'service/sandbox.c', 'service/secrets/furnish.c', 'service/secrets/lending.c',
  'service/secrets/manage.c', 'service/secrets/uses.c', 'service/secrets/values.c', 'service/secrets/vault.c',
  'service/shares.c', 'service/store.c', 'service/timers.c', 'service/vacancy.c', 'service/volume.c',
  'service/work/summary.c',
  'service/work/derive.c', 'service/work/risky.c', 'service/work/layers.c', 'service/work/prepare.c',
  'service/work/apply.c', 'service/work/base.c', 'service/work/review-job.c',
  'service/work/review.c', 'service/work/snapshot.c', 'service/work/tree.c', 'service/workers.c', 'units/systemd.c',
  'units/transient.c'))

ruleset = files('nft/ruleset.c')
executable('sandbox-worker', ruleset, link_with: trees_library, dependencies: [common, json, nftables],
           install: true, install_dir: libexec, sources: files(
  'service/worker/account.c', 'service/worker/certificates.c', 'service/worker/cover.c', 'service/worker/delete.c', 'service/worker/devices.c',
  'service/worker/explain.c', 'service/worker/image.c', 'service/worker/inside.c',
  'service/worker/live-mount.c', 'service/worker/log.c', 'service/worker/main.c', 'service/worker/measure.c',
  'service/worker/mount.c', 'service/worker/never.c', 'service/worker/plan-parts.c', 'service/worker/plan.c',
  'service/worker/project.c', 'service/worker/registry-npm.c', 'service/worker/registry-tools.c',
  'service/worker/registry.c', 'service/worker/ruleset.c', 'service/worker/secret-registry.c',
  'service/worker/secret.c', 'service/worker/sockets.c', 'service/worker/ssh.c', 'service/worker/template-keys.c',
  'service/worker/template.c', 'service/worker/toolchain.c',
  'service/worker/last-write.c', 'service/worker/homes.c', 'service/worker/system.c',
  'service/worker/git/carry.c', 'service/worker/git/conditions.c', 'service/worker/git/git.c',
  'service/worker/git/needs.c', 'service/worker/git/repository.c', 'service/worker/git/settings.c',
  'service/worker/git/signing.c', 'service/worker/git/treatments.c'))

executable('sandbox-init', dependencies: [common, dependency('libseccomp'), dependency('libmnl')],
           install: true, install_dir: libexec, sources: files(
  'init/child.c', 'init/client.c', 'init/command.c', 'init/daemon.c', 'init/guard.c', 'init/image-files.c', 'init/image.c',
  'init/kernel-views.c', 'init/loop.c', 'init/main.c', 'init/modes.c', 'init/netns.c', 'init/output.c',
  'init/linger.c', 'init/calls.c', 'init/removal.c', 'init/screen.c',
  'init/public-files.c', 'init/root.c', 'init/set-id.c', 'init/spare.c', 'init/syscalls.c'))

executable('sandbox-guest', 'guest/main.c', 'guest/sudo.c', c_args: '-fPIE', link_args: '-static-pie', pie: false,
           override_options: ['b_sanitize=none'], install: true, install_dir: libexec)

subdir('gateway')

executable('sandbox-trust', certificate, 'trust/keystore.c', 'trust/main.c', 'service/worker/inside.c',
           dependencies: [common, crypto], install: true, install_dir: libexec)

install_data('data/credentials', 'data/public-files', 'data/risky-files', 'data/toolchains.conf', 'nft/sandbox.nft', install_dir: data)
install_subdir('templates', install_dir: data)
install_subdir('agents', install_dir: data)
install_data('data/agent-hints.conf', 'data/git-settings', install_dir: data)
install_symlink('sandboxd', pointing_to: libexec / 'sandboxd', install_dir: get_option('sbindir'))
# An example, so that installing again never replaces an administrator's file.
install_data('data/sandboxd.conf', rename: 'sandboxd.conf.example', install_dir: data)
install_emptydir(folders['CONFIG_FOLDER'] / 'sandboxd.conf.d')
install_emptydir(folders['CONFIG_FOLDER'] / 'templates')
install_data('data/sandboxd.catalog', install_dir: system / 'lib/systemd/catalog')
install_data('cli/completion/sandboxctl.bash', rename: 'sandboxctl',
             install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('cli/completion/_sandboxctl', install_dir: get_option('zsh_completion_dir'))
install_data('cli/completion/sandboxctl.fish', install_dir: get_option('datadir') / 'fish/vendor_completions.d')

units = system / 'lib/systemd/system'
configure_file(input: 'units/sandboxd.service.in', output: 'sandboxd.service', configuration: {'libexec': libexec},
               install_dir: units)
install_data('units/sandbox.slice', install_dir: units)
install_subdir('units/sandbox-.slice.d', install_dir: units)
install_data('units/sandboxd.sysusers', rename: 'sandboxd.conf', install_dir: system / 'lib/sysusers.d')
install_data('dbus/org.sandboxd.Sandboxd1.conf', install_dir: system / 'share/dbus-1/system.d')
install_data('dbus/org.sandboxd.Sandboxd1.service', install_dir: system / 'share/dbus-1/system-services')
install_data('dbus/org.sandboxd.Job1.xml', 'dbus/org.sandboxd.Manager1.xml', 'dbus/org.sandboxd.Process1.xml',
             'dbus/org.sandboxd.Sandbox1.xml',
             install_dir: system / 'share/dbus-1/interfaces')
install_data('dbus/org.sandboxd.policy', install_dir: system / 'share/polkit-1/actions')
install_data('dbus/50-sandboxd.rules', install_dir: system / 'share/polkit-1/rules.d')

subdir('notify')
subdir('clients/python')
subdir('clients/glib')
subdir('packaging')

if get_option('tests')
  fuzzed = [gateway_parsers, files('service/worker/plan-parts.c', 'service/worker/template-keys.c', 'cli/terminal-filter.c', 'tests/fuzz/targets.c')]
  test('unit', executable('unit-tests', ruleset, fuzzed, dependencies: [common, json, nftables, zlib],
                          link_with: trees_library,
                          c_args: '-DCORPUS_FOLDER="@0@"'.format(meson.project_source_root() / 'tests/fuzz/corpus'),
                          sources: files(
    'tests/unit/corpus.c', 'tests/unit/files.c', 'tests/unit/main.c', 'tests/unit/network.c', 'tests/unit/rules.c',
    'tests/unit/values.c', 'tests/unit/web.c')))
  # Only clang can link it: see tests/fuzz/run.
  executable('fuzzer', fuzzed, 'tests/fuzz/main.c', dependencies: [common, json, zlib], link_with: trees_library,
             link_args: '-fsanitize=fuzzer', build_by_default: false)
endif
