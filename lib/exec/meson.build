exec_lib = static_library('exec', 'exec.c', c_args: strict, dependencies: compile_dep)
exec_dep = declare_dependency(link_with: exec_lib, dependencies: compile_dep)
