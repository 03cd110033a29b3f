offload_lib = static_library('offload', files('artifacts.c', 'partition.c', 'settings.c'),
  c_args: strict, dependencies: frontends_dep)
offload_dep = declare_dependency(link_with: offload_lib, dependencies: frontends_dep)
