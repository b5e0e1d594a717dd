# Replaces the library's own build, which needs flex and bison for a parser that pfdiff never calls.
project('libtracefs', 'c', version: '1.8.1')

headers = include_directories('include', is_system: true)
needs = [subproject('libtraceevent').get_variable('dep'), dependency('threads')]
library = static_library(
    'tracefs',
    'src/tracefs-dynevents.c',
    'src/tracefs-eprobes.c',
    'src/tracefs-events.c',
    'src/tracefs-filter.c',
    'src/tracefs-instance.c',
    'src/tracefs-kprobes.c',
    'src/tracefs-marker.c',
    'src/tracefs-mmap.c',
    'src/tracefs-record.c',
    'src/tracefs-tools.c',
    'src/tracefs-uprobes.c',
    'src/tracefs-utils.c',
    c_args: ['-D_GNU_SOURCE', '-w'],
    include_directories: headers,
    dependencies: needs,
)
dep = declare_dependency(link_with: library, include_directories: headers, dependencies: needs)
