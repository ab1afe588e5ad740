project('sandboxd', 'c', version: '0.1.0', meson_version: '>= 1.0',
        default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true', 'prefix=/usr'])

top = include_directories('.')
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
# These run as root, so the system's own come before any that the builder's PATH has.
programs = {}
foreach name, program : {'BUSCTL_PATH': 'busctl', 'SYSTEMD_CREDS_PATH': 'systemd-creds'}
  programs += {name: find_program(system / 'bin' / program, '/usr/bin' / program, '/bin' / program, program).full_path()}
endforeach
foreach name, value : folders + programs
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
threads = dependency('threads')
crypto = dependency('libcrypto', version: '>= 3.0')
bpf = dependency('libbpf', version: '>= 1.0', include_type: 'system')
zlib = dependency('zlib')

subdir('common')
subdir('nft')
subdir('units')
subdir('dbus')
subdir('data')
subdir('service')
subdir('helpers')
subdir('cli')
subdir('clients/glib')
subdir('clients/python')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
