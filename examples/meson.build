# These see only the public headers. The command links statically, so it runs from any prefix.
cli_sources = files('cli/bench.c', 'cli/commands.c', 'cli/console.c', 'cli/eval.c',
  'cli/main.c')
cli = executable('tidlc', cli_sources, c_args: strict, dependencies: [tidlc_static_dep, cjson],
  install: true)
classify = executable('classify', 'demo/classify.c', c_args: strict, dependencies: tidlc_dep)
