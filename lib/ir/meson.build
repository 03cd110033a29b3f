ir_sources = files('build.c', 'build_moves.c', 'detection.c', 'fold.c', 'graph.c', 'ops.c',
  'print.c', 'resize.c', 'tensor.c', 'verify.c')
ir_lib = static_library('ir', ir_sources, c_args: strict, dependencies: [base_dep, runtime_dep])
ir_dep = declare_dependency(link_with: ir_lib, dependencies: [base_dep, runtime_dep])
