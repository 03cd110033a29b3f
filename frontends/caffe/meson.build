frontends_sources += files('layers.c', 'network.c', 'spatial.c', 'ssd.c', 'weights.c')
