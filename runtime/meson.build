runtime_sources = files('status.c')
runtime_lib = static_library('runtime', runtime_sources, c_args: strict, include_directories: includes)
runtime_dep = declare_dependency(link_with: runtime_lib, include_directories: includes, dependencies: libm)
