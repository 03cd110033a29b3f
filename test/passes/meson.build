foreach name : ['rewrites', 'random_graphs', 'ports']
  test('passes/' + name, executable('test_' + name, 'test_' + name + '.c', 'support.c',
    c_args: '-Wno-missing-field-initializers', dependencies: [cmocka, passes_dep, exec_dep]), timeout: 300)
endforeach
