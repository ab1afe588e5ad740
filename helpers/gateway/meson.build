# Debian 12 ships llhttp only as source, in node-llhttp.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(include_directories: llhttp_headers, link_with: static_library(
    'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
    include_directories: llhttp_headers, c_args: ['-DLLHTTP_STRICT_MODE=1', '-w']))
endif

# What reads untrusted bytes and needs no connection, so that it can be tested alone.
needs = [system_library, zlib]
built = static_library('gateway-parsers', dependencies: needs, sources: files(
  'agent-message.c', 'dns-message.c', 'sniff.c',
  'inspect/buffer.c', 'inspect/credentials.c', 'inspect/head.c', 'inspect/push.c', 'inspect/response.c',
  'inspect/scrub.c'))
gateway_parsers = declare_dependency(link_with: built, dependencies: needs)

executable(
  'sandbox-gateway', install: true, install_dir: libexec,
  dependencies: [gateway_parsers, certificate_library, llhttp, dependency('libssl'),
                 dependency('libnghttp2', version: '>= 1.47')],
  sources: files(
    'agent.c', 'ask.c', 'daemon.c', 'dial.c', 'dns.c', 'listener.c', 'lookup.c', 'main.c', 'passage.c', 'policy.c',
    'publish.c', 'pump.c', 'quota.c', 'reach.c', 'relay.c', 'socket.c', 'upstream.c',
    'inspect/channel.c', 'inspect/exchange.c', 'inspect/http1-reader.c', 'inspect/http1.c', 'inspect/http2-session.c',
    'inspect/http2.c', 'inspect/inspection.c', 'inspect/registry.c', 'inspect/secrets.c', 'inspect/tls.c'))
