zlib = dependency('zlib')
certificate = files('inspect/certificate.c')
# What reads untrusted bytes and needs no connection, so that it can be tested alone.
gateway_parsers = files('agent-message.c', 'dns-message.c', 'sniff.c', 'inspect/buffer.c', 'inspect/credentials.c',
                        'inspect/head.c', 'inspect/push.c', 'inspect/response.c', 'inspect/scrub.c')

executable('sandbox-gateway', gateway_parsers, certificate, install: true, install_dir: libexec,
           dependencies: [common, crypto, dependency('libssl'), dependency('libnghttp2', version: '>= 1.47'), llhttp, zlib],
           sources: files(
  'agent.c', 'ask.c', 'daemon.c', 'dial.c', 'dns.c', 'listener.c', 'lookup.c', 'main.c', 'passage.c', 'policy.c',
  'publish.c', 'pump.c', 'quota.c', 'reach.c', 'relay.c', 'socket.c', 'upstream.c', 'inspect/channel.c',
  'inspect/exchange.c', 'inspect/http1-reader.c', 'inspect/http1.c', 'inspect/http2-session.c', 'inspect/http2.c',
  'inspect/inspection.c', 'inspect/registry.c', 'inspect/secrets.c', 'inspect/tls.c'))
