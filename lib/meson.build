# The installed libraries. Each is linked into one object first, in which every name but ours is
# made local, so that not even a static link can clash with a host's names.
libraries = {
  'tidlc-rt': {
    'about': 'Runs the nets that tidlc makes',
    'modules': [runtime_lib],
    'absorbs': [],
    'needs': [libm],
  },
}
if not runtime_only
  libraries += {
    'tidlc': {
      'about': 'Imports, quantizes and runs neural networks',
      'modules': [api_lib, offload_lib, export_lib, analyze_lib, quantize_lib, passes_lib, exec_lib,
        compile_lib, frontends_lib, ir_lib, data_lib, wire_lib, base_lib, runtime_lib],
      # A host's own nanopb may be built with other field widths, and would then decode nothing.
      'absorbs': nanopb_archive,
      'needs': [libm, threads, cjson.partial_dependency(link_args: true, links: true)],
    },
  }
endif

objcopy = find_program('objcopy')
foreach name, library : libraries
  joined = custom_target(input: library['modules'], output: name + '-joined.o',
    command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@',
      '-Wl,--no-whole-archive', library['absorbs']])
  object = custom_target(input: joined, output: name + '.o',
    command: [objcopy, '--wildcard', '--keep-global-symbol=tidlc_*', '@INPUT@', '@OUTPUT@'])
  shared = shared_library(name, object, dependencies: library['needs'], link_language: 'c',
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'tidlc.map',
    link_depends: 'tidlc.map', version: meson.project_version(), install: true)
  static = static_library(name, object, dependencies: library['needs'], install: true)
  import('pkgconfig').generate(shared, description: library['about'],
    libraries_private: library['needs'])
  foreach suffix, target : {'': shared, '_static': static}
    set_variable(name.underscorify() + suffix + '_dep',
      declare_dependency(link_with: target, include_directories: public_includes))
  endforeach
  chosen = get_option('default_library') == 'static' ? '_static_dep' : '_dep'
  meson.override_dependency(name, get_variable(name.underscorify() + chosen))
endforeach

up = []
foreach _ : get_option('libdir').split('/')
  up += '..'
endforeach
cmake_dir = get_option('libdir') / 'cmake/tidlc'
configure_file(input: 'tidlc-config.cmake.in', output: 'tidlc-config.cmake', install_dir: cmake_dir,
  configuration: {'libraries': ' '.join(libraries.keys()),
    'includedir': '/'.join(up) / get_option('includedir')}, format: 'cmake@')
