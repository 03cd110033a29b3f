project('cmocka', 'c', license: 'Apache-2.0', default_options: 'warning_level=0')

features = ['-D_GNU_SOURCE']
foreach name : ['GCC_THREAD_LOCAL_STORAGE', 'INTTYPES_H', 'SIGLONGJMP', 'SIGNAL_H', 'STRINGS_H',
    'STRSIGNAL', 'STRUCT_TIMESPEC']
  features += '-DHAVE_' + name
endforeach
cmocka_dep = declare_dependency(include_directories: 'include',
  link_with: static_library('cmocka', 'src/cmocka.c', include_directories: 'include',
    c_args: features))
