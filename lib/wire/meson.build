nanopb = cc.find_library('protobuf-nanopb', has_headers: 'pb_decode.h', required: false)
if not nanopb.found()
  nanopb = dependency('nanopb', fallback: ['nanopb', 'nanopb_dep'])
endif
nanopb_generator = find_program('nanopb_generator.py', 'nanopb_generator')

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
