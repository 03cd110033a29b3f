public_includes = include_directories('.')
install_subdir('tidlc', install_dir: get_option('includedir'))
