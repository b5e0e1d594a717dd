sources = files(
    'capture/attach.c',
    'capture/capture.c',
    'capture/engine.c',
    'capture/fault-engine.c',
    'capture/merge.c',
    'capture/quota.c',
    'capture/recorder.c',
    'capture/rights.c',
    'capture/ring-budget.c',
    'capture/settle.c',
    'capture/waiter.c',
    'closer.c',
    'kernel/cgroup.c',
    'kernel/clock.c',
    'kernel/cores.c',
    'kernel/doctor.c',
    'kernel/event-names.c',
    'kernel/function-filter.c',
    'kernel/headroom.c',
    'kernel/kallsyms.c',
    'kernel/leftovers.c',
    'kernel/machine.c',
    'kernel/perf-group.c',
    'kernel/perf-open.c',
    'kernel/perf-record.c',
    'kernel/perf-ring.c',
    'kernel/perf-side.c',
    'kernel/probes.c',
    'kernel/process.c',
    'kernel/trace-format.c',
    'kernel/trace-ring.c',
    'kernel/tracer.c',
    'log.c',
    'reconcile/calls.c',
    'reconcile/evidence.c',
    'reconcile/memory.c',
    'reconcile/places.c',
    'reconcile/queue.c',
    'reconcile/reconciler.c',
    'reconcile/slot.c',
    'reconcile/space.c',
    'reconcile/tasks.c',
    'scope/calibrate.c',
    'scope/counters.c',
    'scope/meter.c',
    'scope/scope-engine.c',
    'service/access.c',
    'service/config.c',
    'service/connection.c',
    'service/errand.c',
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
    interfaces.set_quoted(name, fs.read(file).replace('\n', '\\n'))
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
