# Replaces trace-cmd's own build, and makes only its library.
project('libtracecmd', 'c', version: '1.5.5')

headers = include_directories('include/trace-cmd', is_system: true)
needs = [subproject('libtracefs').get_variable('dep'), dependency('libzstd'), dependency('zlib')]

# These calls are new in libtraceevent 1.9. They print a function's arguments, and name the code of
# an earlier boot. pfctl does neither, so they are compiled out.
left_out = []
foreach call : ['tep_btf_print_args', 'tep_load_btf', 'tep_load_modules', 'tep_parse_last_boot_info']
    left_out += '-D@0@(...)=0'.format(call)
endforeach

sources = []
foreach part : [
    'blk-hack', 'compress', 'compress-zlib', 'compress-zstd', 'filter', 'filter-hash', 'ftrace',
    'hash', 'hooks', 'input', 'maps', 'msg', 'output', 'plugin', 'rbtree', 'util',
]
    sources += 'lib/trace-cmd/trace-@0@.c'.format(part)
endforeach

library = static_library(
    'tracecmd',
    sources,
    c_args: ['-D_GNU_SOURCE', '-DHAVE_MEMFD_CREATE', '-DHAVE_ZLIB', '-DHAVE_ZSTD', '-w'] + left_out,
    include_directories: [
        headers,
        'include',
        'lib/trace-cmd/include',
        'lib/trace-cmd/include/private',
        'tracecmd/include',
    ],
    dependencies: needs,
)
dep = declare_dependency(link_with: library, include_directories: headers, dependencies: needs)
