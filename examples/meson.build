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

# Each plug-in holds its own copy of the library, so that one file is all a host needs.
plugin = {'c_args': strict, 'link_args': '-Wl,--exclude-libs,ALL', 'install': true}
shared_module('tidlc_tflite_delegate', 'tflite_delegate/delegate.c', 'tflite_delegate/describe.c',
  dependencies: tidlc_static_dep, kwargs: plugin)

onnxruntime_root = get_option('onnxruntime_root')
if onnxruntime_root != ''
  headers = ''
  foreach folder : ['include', 'include/onnxruntime', 'include/onnxruntime/core/session']
    if import('fs').exists(onnxruntime_root / folder / 'onnxruntime_ep_c_api.h')
      headers = onnxruntime_root / folder
    endif
  endforeach
  assert(headers != '', f'@onnxruntime_root@ has no headers of ONNX Runtime 1.24 or later')
  onnxruntime = declare_dependency(compile_args: '-isystem' + headers)
  shared_module('tidlc_onnxruntime_ep', 'onnxruntime_ep/describe.c', 'onnxruntime_ep/kernel.c',
    'onnxruntime_ep/provider.c', dependencies: [tidlc_static_dep, onnxruntime, threads],
    kwargs: plugin)
endif
