cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

foreach folder : ['base', 'wire', 'data', 'ir', 'frontends', 'caffe', 'tensorflow', 'runtime',
    'compile', 'passes', 'quantize', 'analyze', 'api']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
