project('cjson', 'c', license: 'MIT', default_options: 'warning_level=0')

cjson_dep = declare_dependency(include_directories: '.',
  link_with: static_library('cjson', 'cJSON.c', c_args: '-DENABLE_LOCALES'))
