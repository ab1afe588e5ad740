# Each manual page: its name, its section, its one-line summary, and the files that it is made from, in order.
manuals = [
  ['sandboxctl', '1', 'run commands in sandboxes',
   ['docs/commands.md', 'docs/agents.md', 'docs/lifecycle.md', 'docs/files.md', 'docs/network.md', 'docs/secrets.md',
    'docs/credentials.md', 'docs/workspace.md', 'docs/trash.md', 'docs/services.md', 'docs/dotfiles.md',
    'docs/review.md', 'docs/undo.md', 'docs/report.md', 'docs/images.md', 'docs/devices.md', 'docs/mcp.md', 'docs/ssh.md',
    'docs/image-store.md', 'docs/building.md', 'docs/devcontainers.md', 'docs/import.md', 'docs/acp.md', 'docs/e2b.md',
    'docs/vm.md', 'docs/containers.md', 'docs/memory.md', 'docs/gvisor.md', 'docs/limits.md', 'docs/troubleshooting.md']],
  ['sandboxd', '8', 'the service that manages sandboxes', ['docs/admin.md', 'docs/security.md', 'docs/audit.md',
                                                           'docs/programs.md']],
  ['sandboxd.conf', '5', 'the administrator\'s policy for sandboxes', ['docs/policy.md']],
  ['sandboxd.template', '5', 'what a new sandbox is given', ['docs/templates.md']],
  ['org.sandboxd.Sandboxd1', '5', 'the D-Bus API of sandboxd',
   ['docs/dbus.md', 'dbus/org.sandboxd.Manager1.xml', 'dbus/org.sandboxd.Sandbox1.xml',
    'dbus/org.sandboxd.Process1.xml', 'dbus/org.sandboxd.Job1.xml']],
]

# A link to a file that is part of a manual page becomes a reference to that page.
references = []
foreach manual : manuals
  foreach source : manual[3]
    references += '--reference=@0@=@1@(@2@)'.format(source.split('/')[-1], manual[0], manual[1])
  endforeach
endforeach

foreach manual : manuals
  sources = []
  foreach source : manual[3]
    sources += files('..' / source)
  endforeach
  custom_target(input: sources, output: manual[0] + '.' + manual[1], capture: true,
                depend_files: 'interfaces.py', env: {'PYTHONDONTWRITEBYTECODE': '1'},
                command: [find_program('manual.py'), '--version', meson.project_version(), references,
                          manual[0], manual[1], manual[2], '@INPUT@'],
                install: true, install_dir: get_option('mandir') / 'man' + manual[1])
endforeach

# The RPM loads it.
install_data('sandboxd.cil', install_dir: data)
