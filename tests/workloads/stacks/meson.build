# These are built as distributions build their programs: optimised, and with no frame pointers.
stock = ['b_sanitize=none', 'b_lto=false', 'optimization=2']
stock_args = strict + ['-fomit-frame-pointer']

foreach name, variant : {
    'stacks': {},
    'stacks-debug-frame': {'compile': ['-g', '-fno-asynchronous-unwind-tables']},
    'stacks-python': {'compile': ['-DAS_PYTHON']},
    'stacks-static': {'compile': ['-DSTATIC'], 'link': ['-static']},
}
    executable(
        name,
        'main.c',
        'odd.S',
        c_args: stock_args + variant.get('compile', []),
        link_args: variant.get('link', []),
        dependencies: [dependency('threads'), cc.find_library('dl')],
        include_directories: top,
        override_options: stock,
    )
endforeach
executable(
    'stacks-narrow',
    'narrow.c',
    c_args: stock_args + ['-m32', '-fpie', '-fno-stack-protector'],
    link_args: ['-m32', '-nostdlib', '-pie'],
    include_directories: top,
    override_options: stock,
)
shared_module('stacks', 'library.c', c_args: stock_args, include_directories: top, override_options: stock)
