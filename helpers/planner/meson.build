# The unit tests and the fuzzer link this too.
planner_library = declare_dependency(dependencies: trees_library, link_with: static_library(
  'planner', dependencies: trees_library, sources: files(
    'caches.c', 'certificates.c', 'copies.c', 'defaults.c', 'explain.c', 'image.c', 'isolation.c', 'managers.c',
    'mise.c', 'plan.c', 'planner.c',
    'project.c', 'registry-containers.c', 'registry-gradle.c', 'registry-maven.c', 'registry-npm.c', 'registry-tools.c',
    'registry.c', 'secret-registry.c', 'shadows.c', 'shell.c', 'ssh.c', 'stamp.c', 'template-keys.c', 'template.c',
    'toml-filter.c', 'toolchain.c', 'xml.c',
    'git/carry.c', 'git/conditions.c', 'git/git.c', 'git/needs.c', 'git/repository.c', 'git/settings.c',
    'git/signing.c', 'git/treatments.c')))
executable('sandbox-planner', 'main.c', dependencies: planner_library, install: true, install_dir: libexec)
