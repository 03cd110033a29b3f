project('nanopb', 'c', license: 'Zlib', default_options: 'warning_level=0')

nanopb_lib = static_library('protobuf-nanopb', 'pb_common.c', 'pb_decode.c', 'pb_encode.c')
nanopb_dep = declare_dependency(link_with: nanopb_lib, include_directories: '.')
# It needs protoc and Python's protobuf module.
nanopb_generator = find_program('generator/nanopb_generator.py')
