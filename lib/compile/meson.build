compile_sources = files('budget.c', 'archive.c', 'chain.c', 'compile.c', 'convert.c', 'describe.c', 'device.c',
  'levels.c', 'lower.c', 'lower_conv.c', 'lower_detection.c', 'lower_indexing.c', 'lower_moves.c',
  'lower_values.c', 'memory.c', 'order.c', 'plan.c', 'requant.c', 'schedule.c', 'search.c',
  'space.c', 'stream.c', 'tiles.c', 'traffic.c', 'view.c', 'widen.c', 'writer.c')
compile_lib = static_library('compile', compile_sources, c_args: strict, dependencies: ir_dep)
compile_dep = declare_dependency(link_with: compile_lib, dependencies: ir_dep)
