sources = files(
    'arguments.c',
    'commands/diff.c',
    'commands/doctor.c',
    'commands/explain.c',
    'commands/faults.c',
    'log/names.c',
    'log/reader.c',
    'log/saver.c',
    'output.c',
    'render/equivalent.c',
    'render/fault.c',
    'render/ledger-json.c',
    'render/ledger-text.c',
    'render/notes.c',
    'render/table.c',
    'symbols/elf.c',
    'symbols/files.c',
    'symbols/perf-map.c',
    'symbols/symbols.c',
    'symbols/table.c',
    'target/daemon.c',
    'target/launcher.c',
    'target/progress.c',
    'target/session.c',
    'target/source.c',
)
needs = [
    common,
    dependency('libdw', include_type: 'system'),
    dependency('smartcols', include_type: 'system'),
    cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]

library = static_library(
    'client',
    sources,
    c_args: strict,
    dependencies: needs,
    include_directories: top,
    implicit_include_directories: false,
)
client = declare_dependency(
    link_with: library,
    dependencies: needs,
)
