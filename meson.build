project('tidlc', 'c', version: '1.0.0', license: 'MIT', meson_version: '>=1.0',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'])

fs = import('fs')
cc = meson.get_compiler('c')
# Fixed-point nets give the same bits everywhere, so the compiler may not fuse float operations.
add_project_arguments('-ffp-contract=off', '-fno-math-errno', '-fvisibility=hidden',
  '-D_GNU_SOURCE', language: 'c')
strict = cc.get_supported_arguments('-Wpedantic', '-Wshadow', '-Wstrict-prototypes',
  '-Wmissing-prototypes', '-Wcast-qual', '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings',
  '-Wno-missing-field-initializers',
  '-Wno-pass-failed') # a loop's pragma is only a hint

includes = include_directories('.', 'include', 'lib')
libm = cc.find_library('m')
runtime_only = get_option('runtime_only')

# Each module is a static library <name>_lib, used through <name>_dep.
modules = ['lib/base', 'lib/wire', 'lib/data', 'lib/ir', 'frontends', 'lib/compile', 'lib/exec',
  'lib/passes', 'quantize', 'lib/analyze', 'lib/export', 'lib/offload', 'lib/api']
foreach folder : ['include', 'runtime'] + (runtime_only ? ['lib'] : modules + ['lib', 'examples', 'test'])
  subdir(folder)
endforeach
