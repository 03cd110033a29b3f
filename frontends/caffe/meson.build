frontends_sources += files('layers.c', 'network.c', 'ranges.c', 'spatial.c', 'ssd.c', 'weights.c')
