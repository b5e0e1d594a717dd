"""ftrace's side on a kernel without the page fault tracepoints. On x86, a mount hides them."""

import contextlib
import json
import re
import shlex
from collections import Counter

import pytest
from harness import (
    ALL,
    HIDE_TRACEPOINTS,
    IS_X86,
    PAGE,
    PYTHON,
    TRACING,
    WORKLOAD,
    Daemon,
    Target,
    balanced,
    in_region,
    kernel_state,
    rows,
    run,
    until,
)

pytestmark = pytest.mark.arm64
N = 100


@pytest.fixture
def no_tracepoints(daemon):
    """The daemon has mounted tracefs."""
    if (TRACING / "events/exceptions/page_fault_user").exists():
        pytest.skip("this kernel has the tracepoints; the arm64 guest has none")


@pytest.fixture
def by_kprobe(folder):
    hide = ("unshare", "--mount", "sh", "-c", f'{HIDE_TRACEPOINTS} && exec "$@"', "-")
    with Daemon(folder, prefix=hide if IS_X86 else ()) as daemon:
        yield daemon.pfctl
        until(lambda: not kernel_state(), "the kprobe's removal")


@pytest.mark.guest
def test_calls_pair_with_samples(by_kprobe, folder):
    pfctl, saved = by_kprobe, folder / "saved"
    ledger = pfctl.diff(*ALL, "-g", "--save", saved, "--", WORKLOAD, "touch", N)
    assert ledger["ftrace"]["feed"] == "kprobe"
    assert ledger["both"] == ledger["perf"]["counter"]
    faults = in_region(pfctl.faults("-i", saved))
    traits = ("seen_by", "access", "kind", "reason", "stack_end")
    assert Counter(tuple(f[key] for key in traits) for f in faults) == {
        ("both", "write", "anonymous", "first-touch", "whole"): N
    }

    ledger = pfctl.diff("-g", "--save", saved, "--", WORKLOAD, "segv", N)
    assert rows(ledger)["refused-early"] == (0, N)
    faults = in_region(pfctl.faults("-i", saved))
    assert Counter((f["kind"], f["stack_end"]) for f in faults) == {("refused", "whole"): N}


def test_doctor_and_the_ledger_name_the_kprobe(no_tracepoints, pfctl):
    checks = {check["id"]: check for check in pfctl.json("doctor")["checks"]}
    assert checks["ftrace"]["ok"] and "kprobe on handle_mm_fault" in checks["ftrace"]["detail"]
    text = pfctl("diff", "--", WORKLOAD, "read", 1).stdout
    assert "with a kprobe" in " ".join(text.split()) and "page_fault_" not in text


@contextlib.contextmanager
def stock_trace(pfctl, target, *view):
    """Runs the ledger's commands. "start" takes the options of "record", and needs no readers."""
    side = pfctl.diff("--duration", "10ms", *view, target.pid)["ftrace"]
    run("sh", "-c", side["setup"])
    try:
        run("trace-cmd", "start", *shlex.split(side["equivalent"])[2:])
        yield
    finally:
        run("trace-cmd", "reset")
        (TRACING / "options/event-fork").write_text("0")
        if "mm_fault " in (TRACING / "kprobe_events").read_text():
            run("sh", "-c", f"echo -:mm_fault >>{TRACING}/kprobe_events")


@pytest.mark.parametrize(
    "mode, view, cause, row",
    [("mlock", ALL, "no-fault", (N, 0)), ("read", (), "kernel-mode", (0, N)), ("touch", (), None, None)],
)
def test_trace_cmd_counts_what_the_ledger_said(no_tracepoints, pfctl, mode, view, cause, row):
    with Target(mode, N) as target, stock_trace(pfctl, target, *view):
        ledger = balanced(pfctl.while_working(target, "diff", *view))
        run("trace-cmd", "stop")
        trace = (TRACING / "trace").read_text()
    assert len(re.findall(r" mm_fault: ", trace)) == ledger["ftrace"]["count"]
    assert rows(ledger).get(cause) == row and max(ledger["ftrace"]["count"], ledger["perf"]["count"]) >= N


def test_a_file_of_those_commands_is_refused_with_a_remedy(no_tracepoints, pfctl, folder):
    with Target("touch", N) as target, stock_trace(pfctl, target):
        target.work()
        run("trace-cmd", "extract", "-o", folder / "trace.dat")
    pfctl.refuses("diff", "-i", folder / "trace.dat", says=["kprobe", "--save"])


THREADS_AND_A_FORK = f"""
import ctypes, mmap, os, threading

def touch(first):
    for page in range(first, first + {N}):
        area[page * {PAGE}] = 1

area = mmap.mmap(-1, {3 * N * PAGE}, mmap.MAP_PRIVATE)
area.madvise(mmap.MADV_NOHUGEPAGE)
open("start", "w").write(str(ctypes.addressof(ctypes.c_char.from_buffer(area))))
threads = [threading.Thread(target=touch, args=[i * {N}]) for i in range(3)]
for step in (threading.Thread.start, threading.Thread.join):
    list(map(step, threads))
if os.fork() == 0:
    touch({2 * N})
    os._exit(0)
os.wait()
"""


def test_python_with_threads_and_a_fork(no_tracepoints, pfctl, folder):
    command = (PYTHON, "-S", "-c", THREADS_AND_A_FORK)
    ledger = pfctl.diff(*ALL, "-g", "--save", "saved", "--", *command, cwd=folder)
    assert ledger["both"] == ledger["perf"]["counter"]
    assert rows(ledger)["no-fault"] == (ledger["accounting"]["prefaulted"], 0)
    start = int((folder / "start").read_text())
    faults = pfctl.faults("-i", folder / "saved")
    in_area = [f for f in faults if 0 <= int(f["address"], 16) - start < 3 * N * PAGE]
    assert Counter((f["reason"], f["stack_end"]) for f in in_area) == {
        ("first-touch", "whole"): 3 * N,
        ("after-fork", "whole"): N,
    }


def test_a_wait_for_the_disk_is_retried(no_tracepoints, pfctl, folder):
    """The function tracer counts the same calls by another way."""
    image, disk = folder / "image", folder / "disk"
    disk.mkdir()
    run(
        "sh",
        "-c",
        f"modprobe -a loop ext4 crc32c_generic && truncate -s 8M {image} && mkfs.ext4 -q -b 4096 {image} && "
        f"mount -o loop {image} {disk} && head -c 1M /dev/urandom >{disk}/file",
    )
    try:
        with Target("evicted", 256, 16, disk / "file") as target:
            ledger = balanced(pfctl.while_working(target, "diff", *ALL, "-l", "handle_mm_fault"))
    finally:
        run("umount", disk)
    assert rows(ledger)["retried"] == (ledger["functions"][0]["retries"], 0)
    assert rows(ledger)["retried"][0] >= ledger["major"] == 16


def test_a_system_call_is_refused_early_too(no_tracepoints, pfctl, folder):
    pfctl.diff("--save", folder / "saved", "--", WORKLOAD, "short-write", N)
    refused = [f for f in in_region(pfctl.faults("-i", folder / "saved")) if f["mode"] == "kernel"]
    assert {(f["cause"], f["kind"]) for f in refused} == {("refused-early", "refused")}
    assert len(refused) >= N


def test_each_capture_has_a_kprobe_of_its_own(no_tracepoints, pfctl):
    with Target("touch", N) as target:
        first, second = (pfctl.attach("diff", "--json", "-g", target.pid) for _ in range(2))
        first.interrupt()
        until(lambda: sum("handle_mm_fault" in name for name in kernel_state()) == 1)
        target.work()
        ledger = balanced(json.loads(second.interrupt()))
    assert ledger["both"] == ledger["perf"]["counter"] >= N


def test_the_next_daemon_removes_a_killed_ones_kprobe(no_tracepoints, folder):
    def defined():
        return "handle_mm_fault" in (TRACING / "kprobe_events").read_text()

    with Daemon(folder) as daemon, Target("touch", N) as target:
        attached = daemon.pfctl.attach("diff", target.pid)
        daemon.kill()
        attached.process.communicate()
        assert defined()
        daemon.start()
        until(lambda: not defined(), "the sweep")
