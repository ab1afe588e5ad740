# The fuzzer links this too.
built = static_library('terminal-filter', 'terminal-filter.c', dependencies: base_library)
terminal_filter = declare_dependency(link_with: built, dependencies: base_library)

executable('sandboxctl', dependencies: [client_library, system_library, terminal_filter], install: true, sources: files(
  'arguments.c', 'create.c', 'exec.c', 'job.c', 'main.c', 'missing.c', 'notes.c', 'paste.c', 'question.c',
  'rpc.c', 'serve.c', 'session.c', 'substitutes.c',
  'acp/acp.c', 'acp/adapter.c', 'acp/display.c', 'acp/folders.c', 'acp/from-agent.c', 'acp/from-editor.c',
  'acp/mcp-servers.c', 'acp/prompts.c', 'acp/relay.c', 'acp/schema.c', 'acp/shape.c',
  'agent/access.c', 'agent/agent.c', 'agent/callback.c', 'agent/copy.c', 'agent/file.c', 'agent/host.c',
  'agent/inside.c', 'agent/launch.c', 'agent/note.c', 'agent/program.c', 'agent/recap.c', 'agent/redact.c',
  'agent/servers.c', 'agent/settings.c', 'agent/sign-in.c', 'agent/toml.c',
  'completion/complete.c',
  'devcontainer/consent.c', 'devcontainer/features.c', 'devcontainer/install.c', 'devcontainer/launch.c',
  'devcontainer/needs.c', 'devcontainer/order.c', 'devcontainer/plan.c',
  'image/build.c', 'image/builder.c', 'image/dockerfile.c', 'image/image.c', 'image/pull.c', 'image/scratch.c',
  'image/store.c',
  'import/claude.c', 'import/draft.c', 'import/hosts.c', 'import/json.c', 'import/paths.c', 'import/srt.c',
  'import/devcontainer/commands.c', 'import/devcontainer/compose.c', 'import/devcontainer/devcontainer.c',
  'import/devcontainer/entries.c', 'import/devcontainer/environment.c', 'import/devcontainer/places.c',
  'import/devcontainer/ports.c', 'import/devcontainer/source.c', 'import/devcontainer/text.c',
  'mcp/actions.c', 'mcp/call.c', 'mcp/command.c', 'mcp/mcp.c', 'mcp/revision.c',
  'mcp/subscriptions.c', 'mcp/tools.c',
  'report/gaps.c', 'report/gather.c', 'report/html.c', 'report/log.c', 'report/markup.c', 'report/patch.c',
  'report/report.c', 'report/summary.c', 'report/timeline.c', 'report/timeline-view.c', 'report/view.c',
  'ssh/client.c', 'ssh/config.c', 'ssh/proxy.c',
  'trail/entries.c', 'trail/helpers.c', 'trail/invocation.c', 'trail/outline.c', 'trail/story.c', 'trail/trail.c',
  'verbs/apply.c', 'verbs/changes.c', 'verbs/copy.c', 'verbs/diff.c', 'verbs/discard.c', 'verbs/doctor.c',
  'verbs/import.c', 'verbs/init.c', 'verbs/log.c', 'verbs/manage.c', 'verbs/network.c', 'verbs/policy.c',
  'verbs/processes.c', 'verbs/project.c', 'verbs/requests.c', 'verbs/run.c', 'verbs/running.c', 'verbs/secret.c',
  'verbs/service.c', 'verbs/show.c', 'verbs/snapshots.c', 'verbs/status.c', 'verbs/table.c', 'verbs/trash.c',
  'verbs/undo.c', 'verbs/verify.c'))

install_data('completion/sandboxctl.bash', rename: 'sandboxctl',
             install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion/_sandboxctl', install_dir: get_option('zsh_completion_dir'))
install_data('completion/sandboxctl.fish', install_dir: get_option('datadir') / 'fish/vendor_completions.d')
