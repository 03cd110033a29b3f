base_lib = static_library('base', files('context.c', 'map.c', 'pool.c'),
  c_args: strict, include_directories: includes, dependencies: threads)
base_dep = declare_dependency(link_with: base_lib, include_directories: includes,
  dependencies: [libm, threads])
