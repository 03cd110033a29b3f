# These see only the public headers. The command links statically, so it runs from any prefix.
cli_sources = files('cli/bench.c', 'cli/commands.c', 'cli/console.c', 'cli/eval.c',
  'cli/main.c', 'cli/manual.c')
cli = executable('tidlc', cli_sources, c_args: strict, dependencies: [tidlc_static_dep, cjson],
  install: true)
if meson.can_run_host_binaries()
  custom_target(output: 'tidlc.1', command: [cli, 'manual', 'man'], capture: true, install: true,
    install_dir: get_option('mandir') / 'man1')
  custom_target(output: 'tidlc.bash', command: [cli, 'manual', 'bash'], capture: true, install: true,
    install_dir: get_option('datadir') / 'bash-completion/completions')
endif
classify = executable('classify', 'demo/classify.c', c_args: strict, dependencies: tidlc_dep)
