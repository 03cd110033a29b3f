frontends_sources += files('arithmetic.c', 'link.c', 'moves.c', 'operators.c', 'reader.c',
  'spatial.c', 'values.c')
