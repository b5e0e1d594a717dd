"""Which scope and which events latency and stat accept, and from whom."""

import shutil

import pytest
from harness import WORKLOAD, Client, Target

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
