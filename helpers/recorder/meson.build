# For the target bpf, clang doesn't look where Debian keeps the kernel's asm/ headers.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
recorder = custom_target(
  input: 'recorder.bpf.c', output: 'recorder.bpf.o', depfile: 'recorder.bpf.d',
  command: [find_program('clang'), '-target', host_machine.endian() == 'big' ? 'bpfeb' : 'bpfel', '-mcpu=v3', '-O2', '-g',
            '-Wall', '-Werror', '-I' + meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
            '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()), '-fdebug-compilation-dir=.',
            '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
embedded = custom_target(
  input: recorder, output: 'object.c',
  command: [find_program('python3'), files('embed.py'), 'recorder_object', '@INPUT@', '@OUTPUT@'])

executable(
  'sandbox-recorder', install: true, install_dir: libexec,
  dependencies: [system_library, bpf, json],
  sources: [embedded, files('list.c', 'load.c', 'main.c')])
