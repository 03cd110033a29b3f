cjson = dependency('libcjson').as_system()
embedded = custom_target(input: exported_sources, output: 'c_sources.c', capture: true,
  command: [find_program('embed'), '@INPUT@'])
export_lib = static_library('export', embedded, files('c.c', 'c_kernels.c', 'memory.c'),
  files('charts.c', 'check.c', 'diagnosis.c', 'drawing.c', 'dump.c', 'evaluation.c', 'json.c',
    'layout.c', 'manual.c', 'onnx.c', 'onnx_blocks.c', 'onnx_file.c', 'onnx_functions.c',
    'onnx_layers.c', 'onnx_products.c', 'onnx_values.c', 'tidl_form.c', 'ports.c', 'report.c', 'summary.c'),
  c_args: strict, dependencies: [analyze_dep, wire_dep, cjson])
export_dep = declare_dependency(link_with: export_lib, dependencies: [analyze_dep, wire_dep, cjson])
