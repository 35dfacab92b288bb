pprof_schema = custom_target(
  'pprof-schema',
  input: 'pprof-schema.proto',
  output: ['pprof-schema.pb-c.c', 'pprof-schema.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@PLAINNAME@'],
)

common_sources = files(
  'buckets.c',
  'calendar.c',
  'cgroup-path.c',
  'clock.c',
  'coverage.c',
  'cpuset.c',
  'filter.c',
  'hash.c',
  'heap.c',
  'io.c',
  'log.c',
  'macro.c',
  'measure.c',
  'options.c',
  'parse.c',
  'pattern.c',
  'pprof-decode.c',
  'pprof-encode.c',
  'pprof-fields.c',
  'profile.c',
  'socket-path.c',
  'sort.c',
  'strtab.c',
  'text.c',
  'time-expr.c',
  'vec.c',
  'wait-reason.c',
)
common_needs = [libevent, libjansson, libprotobuf_c, libxxhash]
common_lib = static_library('common', common_sources, pprof_schema, include_directories: top,
  dependencies: common_needs)
common_dep = declare_dependency(
  link_with: common_lib,
  include_directories: top,
  dependencies: common_needs,
)
layers = {'common': common_dep}
