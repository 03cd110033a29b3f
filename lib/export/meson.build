cjson = dependency('libcjson').as_system()
export_lib = static_library('export',
  files('charts.c', 'check.c', 'diagnosis.c', 'drawing.c', 'dump.c', 'evaluation.c', 'json.c',
    'layout.c', 'manual.c', 'ports.c', 'report.c', 'summary.c'),
  c_args: strict, dependencies: [analyze_dep, cjson])
export_dep = declare_dependency(link_with: export_lib, dependencies: [analyze_dep, cjson])
