nanopb = cc.find_library('protobuf-nanopb', has_headers: 'pb_decode.h', static: true,
  required: false)
if nanopb.found() and get_option('wrap_mode') != 'forcefallback'
  nanopb_archive = '-lprotobuf-nanopb'
  nanopb_generator = find_program('nanopb_generator.py', 'nanopb_generator')
else
  wrap = subproject('nanopb')
  nanopb = wrap.get_variable('nanopb_dep').as_system()
  nanopb_archive = wrap.get_variable('nanopb_lib')
  nanopb_generator = wrap.get_variable('nanopb_generator')
endif

wire_sources = files('flatbuffers.c', 'flexbuffers.c', 'protobuf.c', 'textformat.c')
wire_headers = []
foreach schema : ['caffe', 'onnx', 'tensorflow']
  generated = custom_target(schema + '.pb', input: schema + '.proto',
    output: [schema + '.pb.c', schema + '.pb.h'],
    command: [nanopb_generator, '--quiet', '-I', meson.current_source_dir(), '-D', '@OUTDIR@',
      schema + '.proto'])
  wire_sources += generated[0]
  wire_headers += generated[1]
endforeach

wire_lib = static_library('wire', wire_sources, wire_headers, c_args: strict,
  dependencies: [base_dep, nanopb])
wire_dep = declare_dependency(link_with: wire_lib, sources: wire_headers,
  dependencies: [base_dep, nanopb])
