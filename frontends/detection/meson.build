frontends_sources += files('describe.c', 'detector.c', 'heads.c', 'pipeline.c', 'prototxt.c',
  'ssd.c', 'yolo_export.c')
