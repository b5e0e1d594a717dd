units = get_option('prefix') / 'lib/systemd/system'
if get_option('systemd_unit_dir') != ''
    units = get_option('systemd_unit_dir')
endif

configure_file(
    input: 'pfdiffd.service.in',
    output: 'pfdiffd.service',
    configuration: {'sbindir': get_option('prefix') / get_option('sbindir')},
    install_dir: units,
)
configure_file(
    input: 'pfdiffd-rules.service.in',
    output: 'pfdiffd-rules.service',
    configuration: {'sbindir': get_option('prefix') / get_option('sbindir')},
    install_dir: units,
)
install_data('pfdiffd.socket', install_dir: units)
configure_file(
    input: 'pfdiff-metrics.service.in',
    output: 'pfdiff-metrics.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: units,
)
install_data('pfdiff-metrics.timer', install_dir: units)
install_data('pfdiff.sysusers', rename: 'pfdiff.conf', install_dir: 'lib/sysusers.d')
