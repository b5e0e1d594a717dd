sources = files(
    'base/clock.c',
    'base/closer.c',
    'base/datagram.c',
    'base/log.c',
    'base/quota.c',
    'base/spawner.c',
    'capture/announcer.c',
    'capture/call-engine.c',
    'capture/capture.c',
    'capture/fault-engine.c',
    'capture/helper.c',
    'capture/naming.c',
    'capture/recorder.c',
    'capture/settle.c',
    'capture/unwinding.c',
    'capture/waiter.c',
    'feeds/attach.c',
    'feeds/calibrate.c',
    'feeds/counters.c',
    'feeds/coverage.c',
    'feeds/fault-feed.c',
    'feeds/probe-feed.c',
    'feeds/process-feed.c',
    'feeds/request.c',
    'feeds/ring-budget.c',
    'kernel/ftrace/format.c',
    'kernel/ftrace/function-filter.c',
    'kernel/ftrace/instance.c',
    'kernel/ftrace/leftovers.c',
    'kernel/ftrace/probes.c',
    'kernel/ftrace/ring.c',
    'kernel/ftrace/tracer.c',
    'kernel/perf/cgroup.c',
    'kernel/perf/clock.c',
    'kernel/perf/cores.c',
    'kernel/perf/event-names.c',
    'kernel/perf/group.c',
    'kernel/perf/open.c',
    'kernel/perf/record.c',
    'kernel/perf/ring.c',
    'kernel/perf/side.c',
    'kernel/perf/stack-sample.c',
    'kernel/proc/census.c',
    'kernel/proc/cgroup.c',
    'kernel/proc/headroom.c',
    'kernel/proc/kallsyms.c',
    'kernel/proc/machine.c',
    'kernel/proc/paging.c',
    'kernel/proc/process.c',
    'kernel/proc/rights.c',
    'service/access.c',
    'service/config.c',
    'service/connection.c',
    'service/doctor.c',
    'service/job.c',
    'service/listener.c',
    'service/methods.c',
    'service/registry.c',
    'service/server.c',
    'service/store.c',
)
needs = [
    common,
    dependency('libtracefs', version: '>= 1.6', include_type: 'system'),
    dependency('libtraceevent', include_type: 'system'),
    dependency('libsystemd', include_type: 'system'),
    dependency('inih', include_type: 'system'),
    dependency('threads'),
]

# The daemon serves the very text that the manual publishes.
interfaces = configuration_data()
foreach name, file : {
    'PF_INTERFACE_PFDIFF': '../doc/io.pfdiff.varlink',
    'PF_INTERFACE_SERVICE': 'service/org.varlink.service.varlink',
}
    lines = run_command('cat', files(file), check: true).stdout().split('\n')
    interfaces.set_quoted(name, '\\n'.join(lines))
endforeach
configure_file(output: 'interfaces.h', configuration: interfaces)

library = static_library(
    'daemon',
    sources,
    c_args: strict,
    dependencies: needs,
    include_directories: top,
    implicit_include_directories: false,
)
daemon = declare_dependency(
    link_with: library,
    dependencies: needs,
)
