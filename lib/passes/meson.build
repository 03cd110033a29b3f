passes_lib = static_library('passes', files('activations.c', 'affine.c', 'arithmetic.c',
    'channels.c', 'coarse.c', 'deconv.c', 'duplicates.c', 'epilogue.c', 'groups.c', 'layer_norm.c', 'moves.c',
    'pad.c', 'pins.c', 'pipeline.c', 'ports.c', 'push.c', 'rewrite.c', 'siblings.c',
    'slices.c', 'space_to_depth.c',
    'transposes.c', 'upsample.c', 'weights.c', 'windows.c'),
  c_args: strict, dependencies: ir_dep)
passes_dep = declare_dependency(link_with: passes_lib, dependencies: ir_dep)
