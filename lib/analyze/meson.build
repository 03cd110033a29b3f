analyze_sources = files('plausible.c', 'verify.c')
foreach name : ['draw.c', 'evaluate.c', 'postprocess.c']
  if fs.exists(name)
    analyze_sources += files(name)
  endif
endforeach
analyze_lib = static_library('analyze', analyze_sources, c_args: strict,
  dependencies: [exec_dep, data_dep])
analyze_dep = declare_dependency(link_with: analyze_lib, dependencies: [exec_dep, data_dep])
