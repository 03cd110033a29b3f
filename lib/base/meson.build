base_sources = files('context.c', 'file.c', 'map.c', 'pool.c')
foreach name : ['config.c', 'option_check.c', 'options.c', 'workers.c']
  if fs.exists(name)
    base_sources += files(name)
  endif
endforeach
base_lib = static_library('base', base_sources,
  c_args: strict, include_directories: includes, dependencies: threads)
base_dep = declare_dependency(link_with: base_lib, include_directories: includes,
  dependencies: [libm, threads])
