scdoc = find_program('scdoc', required: false)
if scdoc.found()
    foreach page : ['pfctl.1', 'pfdiffd.conf.5', 'pfdiffd.8']
        custom_target(
            page,
            input: page + '.scd',
            output: page,
            command: ['sh', '-c', '"$0" <"$1"', scdoc, '@INPUT@'],
            capture: true,
            install: true,
            install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
        )
    endforeach
endif
install_data('io.pfdiff.varlink', install_dir: get_option('datadir') / 'doc/pfdiff')
