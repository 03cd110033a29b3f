analyze_sources = files('draw.c', 'evaluate.c', 'plausible.c', 'postprocess.c', 'verify.c')
analyze_lib = static_library('analyze', analyze_sources, c_args: strict,
  dependencies: [exec_dep, data_dep])
analyze_dep = declare_dependency(link_with: analyze_lib, dependencies: [exec_dep, data_dep])
