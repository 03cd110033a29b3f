lanes = files('lanes/elementwise.c', 'lanes/reduce.c', 'lanes/resize.c', 'lanes/tile.c',
  'lanes/window.c')
runtime_sources = lanes + files('check.c', 'execute.c', 'instance.c', 'isas.c', 'kernel.c', 'net.c',
  'status.c', 'validate.c', 'weights.c', 'reference/bytes.c', 'reference/conv.c',
  'reference/detection.c', 'reference/indexing.c', 'reference/move.c', 'reference/table.c')
runtime_sources += files('frame.c', 'frame_geometry.c')

runtime_lib = static_library('runtime', runtime_sources, c_args: strict,
  include_directories: includes, override_options: 'c_std=c89')
runtime_dep = declare_dependency(link_with: runtime_lib, include_directories: includes,
  dependencies: libm)
