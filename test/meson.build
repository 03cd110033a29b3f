cmocka = dependency('cmocka',
  required: get_option('tests').disable_auto_if(meson.is_subproject()))
if not cmocka.found()
  subdir_done()
endif

# Each test/<folder>/test_*.c is a cmocka program, linked with every module and with the folder's
# other C files. A folder with a meson.build of its own decides for itself.
found = run_command('sh', '-c', 'cd "$0" && ls -d */*.c */meson.build', meson.current_source_dir(),
  check: false).stdout().split()
folders = []
foreach path : found
  if fs.parent(path) not in folders
    folders += fs.parent(path)
  endif
endforeach

foreach folder : folders
  if folder / 'meson.build' in found
    subdir(folder)
    continue
  endif
  programs = []
  helpers = []
  foreach path : found
    if path.startswith(folder / 'test_')
      programs += path
    elif fs.parent(path) == folder
      helpers += path
    endif
  endforeach
  foreach path : programs
    name = folder + '_' + fs.stem(path).substring(5)
    test(name, executable(name, path, helpers, c_args: '-Wno-missing-field-initializers',
      implicit_include_directories: false, dependencies: [cmocka, api_dep]), workdir: meson.project_source_root(), timeout: 300)
  endforeach
endforeach
