client_gio = dependency('gio-2.0', version: '>= 2.74', include_type: 'system')
client_gio_unix = dependency('gio-unix-2.0', include_type: 'system')
client_sources = files('client.c', 'communicate.c', 'error.c', 'events.c', 'process.c', 'sandbox.c')

glib_library = shared_library(
  'sandboxd-glib', client_sources, 'request.c', version: '0.1.0', install: true,
  c_args: '-DG_LOG_DOMAIN="Sandboxd"', dependencies: [client_gio, client_gio_unix, exit_line_library],
  link_depends: 'symbols.map', link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'symbols.map')
install_headers('sandboxd-glib.h')

import('pkgconfig').generate(glib_library, description: 'GIO client library for sandboxd', requires: 'gio-2.0')

import('gnome').generate_gir(
  glib_library, sources: [client_sources, 'sandboxd-glib.h'], namespace: 'Sandboxd', nsversion: '1.0',
  includes: 'Gio-2.0', header: 'sandboxd-glib.h', export_packages: 'sandboxd-glib', extra_args: '--quiet',
  fatal_warnings: get_option('werror'), install: true)

# The tests build this against the installed library. The target only gives the linter its flags.
if get_option('tests')
  executable('glib-client', '../../tests/integration/glib_client.c', link_with: glib_library,
             dependencies: client_gio, build_by_default: false)
endif
