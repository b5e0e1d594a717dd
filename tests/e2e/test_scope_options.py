"""Which scope and which events latency and stat accept, and from whom."""

import contextlib
import os
import shutil

import pytest
from harness import BUILD, NOBODY, PFCTL, WORKLOAD, Client, Daemon, Target

WRITES = ("--function", "write_inside", "-x", WORKLOAD)


@pytest.fixture
def pfctl(daemon, join):
    return Client(daemon.socket, preexec_fn=join)


@pytest.mark.parametrize(
    "options",
    [
        ("--syscall", "first", "--syscall", "second"),
        ("--function=first", "--function=second"),
        ("--function", "main", "-x", "first", "--binary", "second"),
    ],
)
def test_a_second_scope_is_refused(pfctl, options):
    for command in ("latency", "stat"):
        pfctl.refuses(command, *options, "--", "true", says="'first' and 'second'", status=2)


def test_a_recording_brings_its_scope(pfctl, folder):
    saved, link = folder / "saved", folder / "link"
    link.symlink_to(WORKLOAD)
    other = shutil.copy(WORKLOAD, folder)
    live = pfctl.json("stat", *WRITES, "--save", saved, "--", WORKLOAD, "writes", 7)
    assert live["calls"] == pfctl.json("latency", "-i", saved)["calls"] == 7
    assert "7 calls of the function write_inside" in pfctl("latency", "-i", saved).stdout
    for same in [(), WRITES, (*WRITES[:3], link), (*WRITES[:3], "workload")]:
        assert pfctl.json("stat", "-i", saved, *same) == live
    for different in [
        ("--syscall", "read"),
        ("--function", "main", "-x", WORKLOAD),
        WRITES[:2],
        (*WRITES[:3], other),
    ]:
        both = f"is of {' '.join(WRITES)}, not of {' '.join(different)};"
        pfctl.refuses("stat", "-i", saved, *different, says=both)
        pfctl.refuses("latency", "-i", saved, *different, says=both)
    pfctl.refuses("diff", "-i", saved, says="latency or stat")


def test_a_recording_of_faults_has_no_scope(pfctl, folder):
    saved = folder / "saved"
    pfctl("diff", "--save", saved, "--", "true")
    pfctl.refuses("stat", "-i", saved, says="is of page faults")
    pfctl.refuses("latency", "-i", saved, "--syscall", "read", says="faults, not of --syscall read")


def test_a_capture_named_by_id_brings_its_scope(pfctl, join):
    with Target("reads", 4, preexec_fn=join) as target:
        attached = pfctl.attach("stat", "--syscall", "readv", target.pid)
        (capture,) = [c for c in pfctl.json("list")["captures"] if c["pid"] == target.pid]
        for command in ("latency", "stat"):
            assert "of the system call readv" in pfctl(command, "--id", capture["id"]).stdout
        pfctl.refuses("stat", "--id", capture["id"], *WRITES, says="readv, not of --function")
        attached.interrupt()


def events(result):
    return {event["name"]: event for event in result["events"]}


@contextlib.contextmanager
def hybrid_machine(folder, paranoid=2):
    """A daemon that sees two kinds of core (see tests/hybrid.c) and this perf_event_paranoid."""
    files = {
        "paranoid": paranoid,
        "pmus/cpu_core/type": 4,
        "pmus/cpu_core/cpus": "0",
        "pmus/cpu_atom/type": 10,
        "pmus/cpu_atom/cpus": "1-3",
        "pmus/uncore_imc/type": 11,
        "pmus/uncore_imc/cpumask": "0",
    }
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n")
    script = (
        f"mount --bind {folder}/pmus /sys/bus/event_source/devices && "
        f"mount --bind {folder}/paranoid /proc/sys/kernel/perf_event_paranoid && "
        "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "
        f'LD_PRELOAD={BUILD}/tests/libhybrid.so exec "$@"'
    )
    prefix = ("unshare", "--mount", "sh", "-c", script, "-")
    with Daemon(folder, "group = nogroup", prefix=prefix) as daemon:
        yield daemon


def member_of(daemon, folder, join):
    """A client, and a command that takes 300 faults in three calls of readv."""
    member = Client(daemon.socket, NOBODY, shutil.copy(PFCTL, folder), preexec_fn=join)
    return member, ("--syscall", "readv", "--", shutil.copy(WORKLOAD, folder), "reads", 3)


@pytest.mark.parametrize("paranoid", [2, 3])
def test_a_member_counts_in_the_kernel_only_what_proc_shows(folder, join, paranoid):
    with hybrid_machine(folder, paranoid) as daemon:
        member, reads = member_of(daemon, folder, join)
        for name in ("cycles:k", "page-faults:k"):
            why = [name, f"perf_event_paranoid at 1 or less, and it is {paranoid}", "sudo"]
            member.refuses("stat", "-e", name, *reads, says=why)
        counted = events(member.json("stat", *reads))
        text = member("stat", *reads).stdout
    assert counted["page-faults"]["inside"] == 300 and counted["task-clock"]["inside"] > 0
    assert not counted["page-faults"]["narrowed"] and not counted["context-switches"]["narrowed"]
    cycles = counted["cycles:u"]
    assert cycles["narrowed"] and cycles["inside"] == 0
    assert 0 < cycles["total"] <= counted["page-faults"]["total"] - 300
    assert "cycles:u" in text and "perf_event_paranoid" in text


def test_a_lower_setting_opens_the_kernel_to_members_but_not_raw_codes(folder, join):
    with hybrid_machine(folder) as daemon:
        member, reads = member_of(daemon, folder, join)
        (folder / "paranoid").write_text("1\n")
        counted = events(member.json("stat", "-e", "cycles,faults:k", *reads))
        for name in ("r01c2", "r01c2:u"):
            member.refuses("stat", "-e", name, *reads, says=["raw PMU code", name, "sudo"])
    assert counted["cycles"]["inside"] == counted["faults:k"]["inside"] == 300


@pytest.mark.skipif(os.cpu_count() < 2, reason="two kinds of core need two CPUs")
def test_totals_cover_both_kinds_of_core_or_say_so(folder, join):
    reads = ("--syscall", "readv", "--", WORKLOAD, "reads", 3)
    with hybrid_machine(folder) as daemon:
        pfctl = Client(daemon.socket, preexec_fn=join)
        counted = events(pfctl.json("stat", *reads))
        text = " ".join(pfctl("stat", *reads).stdout.split())
    assert counted["cycles"]["total"] == counted["page-faults"]["total"] > 300
    assert counted["cycles"]["total_running_percent"] == 100
    assert (counted["instructions"]["inside"], counted["instructions"]["total"]) == (300, None)
    assert not counted["cache-misses"]["supported"] and not counted["branch-misses"]["supported"]
    partial = [name for name, event in counted.items() if event["some_cores_only"]]
    assert partial == ["instructions", "cache-misses"]
    assert "every kind of core for instructions, cache-misses," in text
