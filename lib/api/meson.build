api_sources = files('evaluate.c', 'handle.c', 'import.c', 'importer.c', 'run_files.c', 'save.c',
  'session.c')
api_needs = [export_dep, frontends_dep, passes_dep, quantize_dep]
api_lib = static_library('api', api_sources, dependencies: api_needs,
  c_args: [strict, '-DTIDLC_VERSION="@0@"'.format(meson.project_version())])
api_dep = declare_dependency(link_with: api_lib, dependencies: api_needs)

# The installed libraries. Each is linked into one object first, in which every name but ours is
# made local, so that not even a static link can clash with a host's names.
public_includes = include_directories('../../include')
objcopy = find_program('objcopy')
foreach name, library : {
  'tidlc-rt': {
    'about': 'Runs the nets that tidlc makes',
    'modules': [runtime_lib],
    'needs': [libm],
  },
  'tidlc': {
    'about': 'Imports, quantizes and runs neural networks',
    'modules': [api_lib, export_lib, analyze_lib, quantize_lib, passes_lib, exec_lib, compile_lib,
      frontends_lib, ir_lib, data_lib, wire_lib, base_lib, runtime_lib],
    'needs': [libm, threads, cjson, nanopb],
  },
}
  joined = custom_target(input: library['modules'], output: name + '-joined.o',
    command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@',
      '-Wl,--no-whole-archive'])
  object = custom_target(input: joined, output: name + '.o',
    command: [objcopy, '--wildcard', '--keep-global-symbol=tidlc_*', '@INPUT@', '@OUTPUT@'])
  shared = shared_library(name, object, dependencies: library['needs'], link_language: 'c',
    link_args: '-Wl,--exclude-libs,ALL', version: meson.project_version(), install: true)
  static = static_library(name, object, dependencies: library['needs'], install: true)
  import('pkgconfig').generate(shared, description: library['about'])
  foreach suffix, target : {'': shared, '_static': static}
    set_variable(name.underscorify() + suffix + '_dep',
      declare_dependency(link_with: target, include_directories: public_includes))
  endforeach
  meson.override_dependency(name, get_variable(name.underscorify() + '_dep'))
endforeach
install_subdir('../../include/tidlc', install_dir: get_option('includedir'))
