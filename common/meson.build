sources = files(
    'cause.c',
    'durations.c',
    'error.c',
    'exits.c',
    'fault.c',
    'json.c',
    'ledger.c',
    'object.c',
    'options.c',
    'recording/block.c',
    'recording/decoder.c',
    'recording/encoder.c',
    'summary.c',
    'tally.c',
    'text.c',
    'units.c',
    'varlink.c',
)
needs = [glib, json, zstd]

library = static_library(
    'common',
    sources,
    c_args: strict,
    dependencies: needs,
    include_directories: top,
    implicit_include_directories: false,
)
common = declare_dependency(
    link_with: library,
    dependencies: needs,
    include_directories: top,
)
