frontends_sources += files('layers.c', 'moves.c', 'network.c', 'ranges.c', 'spatial.c',
  'ssd.c', 'weights.c')
