ir_sources = files('build.c', 'build_moves.c', 'fold.c', 'graph.c', 'ops.c', 'print.c', 'tensor.c',
  'verify.c')
foreach name : ['detection.c', 'resize.c']
  if import('fs').exists(name)
    ir_sources += files(name)
  endif
endforeach
ir_lib = static_library('ir', ir_sources, c_args: strict, dependencies: [base_dep, runtime_dep])
ir_dep = declare_dependency(link_with: ir_lib, dependencies: [base_dep, runtime_dep])
