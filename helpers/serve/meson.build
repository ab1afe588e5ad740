serve_port = 4980

executable(
  'sandbox-serve', install: true, install_dir: libexec, c_args: '-DSERVE_PORT=@0@'.format(serve_port),
  dependencies: [client_library, system_library, dependency('libsoup-3.0', version: '>= 3.2', include_type: 'system')],
  sources: files(
    'api.c', 'box.c', 'bus.c', 'code.c', 'command.c', 'create.c', 'entries.c', 'exchange.c', 'failure.c', 'key.c',
    'listener.c', 'listing.c', 'main.c', 'message.c', 'multipart.c', 'narrow.c', 'process.c', 'processes.c', 'proxy.c',
    'route.c', 'rpc.c', 'snapshots.c', 'transfer.c', 'waiting.c', 'watchers.c'))

install_data('interpreter.py', install_dir: data)
foreach unit : ['sandbox-serve.service', 'sandbox-serve.socket']
  configure_file(input: unit + '.in', output: unit, install_dir: system / 'lib/systemd/user',
                 configuration: {'bin': prefix / get_option('bindir'), 'port': serve_port})
endforeach
