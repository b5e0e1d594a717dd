# Replaces the library's own build, which needs a later meson and would install plugins.
project('libtraceevent', 'c', version: '1.8.4')

headers = include_directories('include/traceevent', is_system: true)
library = static_library(
    'traceevent',
    'src/event-parse-api.c',
    'src/event-parse.c',
    'src/event-plugin.c',
    'src/kbuffer-parse.c',
    'src/parse-filter.c',
    'src/parse-utils.c',
    'src/tep_strerror.c',
    'src/trace-seq.c',
    c_args: ['-D_GNU_SOURCE', '-w'],
    include_directories: [headers, 'include'],
)
dep = declare_dependency(
    link_with: library,
    include_directories: headers,
    dependencies: meson.get_compiler('c').find_library('dl'),
)
