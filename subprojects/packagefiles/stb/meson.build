project('stb', 'c', license: 'MIT')

stb_dep = declare_dependency(include_directories: '.')
