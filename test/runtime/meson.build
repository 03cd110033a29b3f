# Without cmocka, so that it also builds for other processors.
test('runtime_kernels', executable('kernels', 'kernels.c', 'layers.c',
  c_args: '-Wno-missing-field-initializers', dependencies: runtime_dep), timeout: 300)
test('runtime_maths', executable('maths', 'test_maths.c', dependencies: [cmocka, runtime_dep]))
