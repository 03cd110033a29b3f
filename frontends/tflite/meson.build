frontends_sources += files('operators.c', 'reader.c', 'schema.c', 'sparse.c')
