fuzzed = [client_library, gateway_parsers, planner_library, terminal_filter, remote_spawner]
test('unit', executable(
  'unit-tests', dependencies: [fuzzed, ruleset_library, service_library],
  c_args: '-DCORPUS_FOLDER="@0@"'.format(meson.current_source_dir() / 'fuzz/corpus'),
  sources: files(
    'fuzz/bus.c', 'fuzz/guest.c', 'fuzz/targets.c', 'unit/guest.c', 'unit/marshal.c',
    'unit/codec.c', 'unit/corpus.c', 'unit/dispatch.c', 'unit/files.c', 'unit/main.c', 'unit/model.c', 'unit/network.c',
    'unit/rules.c', 'unit/spawn.c', 'unit/values.c', 'unit/web.c')))
# Only clang can link it: see tests/fuzz/run.
executable('fuzzer', 'fuzz/bus.c', 'fuzz/guest.c', 'fuzz/main.c', 'fuzz/targets.c', dependencies: fuzzed,
           link_args: '-fsanitize=fuzzer', build_by_default: false)
