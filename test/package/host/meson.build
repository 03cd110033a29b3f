project('host', 'c', 'cpp')

tidlc = dependency('tidlc')
executable('classify', 'classify.c', dependencies: tidlc)
executable('host', 'host.cpp', dependencies: tidlc)
executable('run_net', 'run_net.c', dependencies: dependency('tidlc-rt'))
