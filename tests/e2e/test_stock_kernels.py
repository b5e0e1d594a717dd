"""What needs function tracing, the whole system, or a setting changed."""

import json
import shlex
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    ALL,
    BUILD,
    TRACING,
    TWOPAGE,
    WORKLOAD,
    Client,
    Daemon,
    Target,
    balanced,
    in_region,
    rows,
    run,
)

pytestmark = pytest.mark.guest
MIXED = BUILD / "tests/mixed"


def function_rows(ledger):
    return {row["name"]: row for row in ledger["functions"]}


def test_the_question(pfctl):
    ledger = pfctl.diff("-a", "-l", "handle_mm_fault", "--", TWOPAGE)
    row = function_rows(ledger)["handle_mm_fault"]
    assert ledger["both"] == 2 and row["outside_fault"] == ledger["accounting"]["prefaulted"] > 0
    assert "-F" not in ledger["ftrace"]["equivalent"].split()
    assert "-p function -l handle_mm_fault" in ledger["ftrace"]["equivalent"]


@pytest.mark.parametrize("mode, outside", [("mlock", 300), ("touch", 0), ("children", 0)])
def test_calls_are_faults_retries_or_neither(pfctl, mode, outside):
    with Target(mode, 300, 1) as target:
        ledger = balanced(
            pfctl.while_working(target, "diff", "-l", "handle_mm_f*t", "-l", "do_swap_page")
        )
    row = function_rows(ledger)["handle_mm_fault"]
    assert row["outside_fault"] == outside
    assert row["calls"] - row["retries"] - outside == ledger["perf"]["counter"]
    assert function_rows(ledger)["do_swap_page"]["calls"] == 0


def test_a_major_fault_is_retried(pfctl, folder):
    """It drops its lock to wait for the disk. The guest's own files are the host's, so make a disk."""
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
            ledger = balanced(pfctl.while_working(target, "diff", "-l", "handle_mm_fault"))
    finally:
        run("umount", disk)
    assert ledger["major"] == 16 <= function_rows(ledger)["handle_mm_fault"]["retries"]


def test_a_filter_that_matches_nothing_traces_nothing(pfctl):
    pfctl.refuses("diff", "-l", "handle_mm_falt", "--", "true", says="did you mean handle_mm_fault")
    for pattern in ("handle_mm_fault:traceoff", "!handle_mm_fault", "1", "a b"):
        pfctl.refuses("diff", "-l", pattern, "--", "true", says="not a function name", status=2)
    assert (TRACING / "enabled_functions").read_text() == ""


def stock_trace(command, folder, tasks):
    """The lines of the workload's tasks, from its exec on."""
    # One more event tells where the launcher's own faults end.
    at = command.index("record") + 1
    # Rarely, a task of so short a program is absent from trace-cmd's report altogether.
    for _ in range(3):
        run(*command[:at], "-e", "task:task_rename", *command[at:], cwd=folder)
        report = run("trace-cmd", "report", cwd=folder).stdout.partition("newcomm=mixed")[2]
        # By pid, since ftrace may not have saved a name. No other task runs code there.
        by_pid = [(line.split()[0].rpartition("-")[2], line) for line in report.splitlines()[1:]]
        pids = {pid for pid, line in by_pid if " ip=0x4010" in line}
        if len(pids) >= tasks:
            break
    return [line for pid, line in by_pid if pid in pids]


VIEWS = [
    (),
    (*ALL, "--perf-user-only"),
    ("--no-follow", *ALL),
    ("-a", "-l", "handle_mm_fault"),
    ("--perf-freq", "100"),
]


@pytest.mark.parametrize("view", VIEWS, ids=" ".join)
def test_the_stock_command_lines_count_what_the_ledger_said(daemon, folder, view):
    """With no address randomisation and one environment, every run takes the same faults."""
    fixed = ("setarch", "-R", "env", "-i", "PATH=/usr/bin")
    run(MIXED)
    ledger = Client(prefix=fixed).diff("--socket", daemon.socket, *view, "--", MIXED)
    own = sum(rows(ledger).get(cause, (0, 0))[0] for cause in ("before-exec", "other-task"))

    tasks = 1 if "--no-follow" in view else 2
    lines = stock_trace((*fixed, *shlex.split(ledger["ftrace"]["equivalent"])), folder, tasks)
    assert sum("page_fault_" in line for line in lines) == ledger["ftrace"]["count"] - own
    for row in ledger["functions"]:
        assert sum(row["name"] in line for line in lines) >= ledger["perf"]["counter"]

    # Without these options perf spends most of its time on what is not needed here.
    run(
        *fixed,
        *shlex.split(
            ledger["perf"]["equivalent"].replace(
                "record", "record -B -N --no-bpf-event -o perf.data"
            )
        ),
        cwd=folder,
    )
    periods = [
        int(word)
        for word in run(
            "perf", "script", "-i", "perf.data", "-F", "period", cwd=folder
        ).stdout.split()
    ]
    if "--perf-freq" in view:
        # Which faults are sampled depends on timing; that most are not does not.
        assert max(len(periods), ledger["perf"]["count"]) < ledger["perf"]["counter"]
    else:
        assert len(periods) == ledger["perf"]["count"]


def test_without_the_tracepoints_perf_still_works(folder):
    hide = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs none {TRACING}/events/exceptions && exec "$@"',
        "-",
    )
    with Daemon(folder, prefix=hide) as daemon:
        ledger = daemon.pfctl.json("diff", "--", WORKLOAD, "touch", 100)
        text = daemon.pfctl("diff", "--", TWOPAGE).stdout
    assert ledger["ftrace"]["available"] is False and "tracepoints" in ledger["ftrace"]["reason"]
    assert (ledger["ftrace"]["count"], ledger["both"], ledger["causes"]) == (None, None, [])
    assert ledger["perf"]["count"] == ledger["perf"]["counter"] > 100
    assert "unavailable" in text


def test_a_cpu_that_comes_online_is_covered(pfctl, folder):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    online.write_text("0")
    try:
        with Target("on-cpu", 300, 1) as target:
            attached = pfctl.attach("diff", "--json", "--save", folder / "saved", target.pid)
            online.write_text("1")
            target.work()
            online.write_text("0")
            balanced(json.loads(attached.interrupt()))
    finally:
        online.write_text("1")
    faults = in_region(pfctl.faults("-i", folder / "saved"))
    assert Counter((f["cpu"], f["seen_by"]) for f in faults) == {(1, "both"): 300}


def test_tracefs_is_mounted_if_need_be():
    bare = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        'umount -R /sys/kernel/tracing /sys/kernel/debug && exec "$@"',
        "-",
    )
    assert Client(prefix=bare).diff("--", TWOPAGE)["both"] == 2
