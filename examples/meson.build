if not is_variable('tidlc_dep')
  subdir_done()
endif

# These see only the public headers. The command links statically, so it runs from any prefix.
cli_sources = files('cli/bench.c', 'cli/commands.c', 'cli/console.c', 'cli/main.c')
if fs.exists('cli/eval.c')
  cli_sources += files('cli/eval.c')
endif
cli = executable('tidlc', cli_sources, c_args: strict, dependencies: [tidlc_static_dep, cjson],
  install: true)
