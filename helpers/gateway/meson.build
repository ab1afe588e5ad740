# Debian 12 ships llhttp only as source, in node-llhttp.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(include_directories: llhttp_headers, link_with: static_library(
    'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
    include_directories: llhttp_headers, c_args: ['-DLLHTTP_STRICT_MODE=1', '-w']))
endif

# What reads untrusted bytes and needs no connection, so that it can be tested alone.
needs = [system_library, zlib, meson.get_compiler('c').find_library('resolv')]
built = static_library('gateway-parsers', dependencies: needs, sources: files(
  'serve/agent-message.c', 'serve/dns-message.c',
  'inspect/buffer.c', 'inspect/credentials.c', 'inspect/head.c', 'inspect/push.c', 'inspect/response.c',
  'inspect/scrub.c',
  'passage/sniff.c'))
gateway_parsers = declare_dependency(link_with: built, dependencies: needs)

executable(
  'sandbox-gateway', install: true, install_dir: libexec,
  dependencies: [gateway_parsers, certificate_library, llhttp, dependency('libssl'),
                 dependency('libnghttp2', version: '>= 1.47')],
  sources: files(
    'main.c',
    'serve/agent.c', 'serve/dns-answer.c', 'serve/dns-records.c', 'serve/dns-refusal.c', 'serve/dns.c',
    'serve/publish.c', 'serve/pump.c', 'serve/recheck.c', 'serve/relay.c',
    'inspect/channel.c', 'inspect/exchange.c', 'inspect/http1-reader.c', 'inspect/http1.c', 'inspect/http2-session.c',
    'inspect/http2.c', 'inspect/inspection.c', 'inspect/kept.c', 'inspect/registry.c', 'inspect/run.c',
    'inspect/secrets.c', 'inspect/tickets.c', 'inspect/tls.c',
    'reach/dial.c', 'reach/epoch.c', 'reach/lookup-cache.c', 'reach/lookup.c', 'reach/reach.c', 'reach/time-to-live.c',
    'reach/upstream.c',
    'passage/ask.c', 'passage/opening.c', 'passage/passage.c',
    'base/batch.c', 'base/daemon.c', 'base/listener.c', 'base/policy.c', 'base/quota.c', 'base/socket.c'))
