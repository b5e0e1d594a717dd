"""What needs function tracing, the whole system, or a setting changed."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    ALL,
    BUILD,
    HIDE_TRACEPOINTS,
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


@pytest.mark.oldest
def test_the_question(pfctl):
    ledger = pfctl.diff("-a", "-l", "handle_mm_fault", "--", TWOPAGE)
    row = function_rows(ledger)["handle_mm_fault"]
    assert ledger["both"] == 2 and row["outside_fault"] == ledger["accounting"]["prefaulted"] > 0
    assert "-F" not in ledger["ftrace"]["equivalent"].split()
    assert "-p function -l handle_mm_fault" in ledger["ftrace"]["equivalent"]


@pytest.mark.parametrize("mode, outside", [("mlock", 300), ("touch", 0), ("children", 0)])
@pytest.mark.oldest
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


@pytest.mark.oldest
def test_the_top_level_buffer_keeps_its_default_size(pfctl):
    """It reads "1408" or so once it has grown, and "7 (expanded: 1408)" while it still can."""
    pfctl.diff("--", TWOPAGE)
    assert int(re.findall(r"\d+", (TRACING / "buffer_size_kb").read_text())[-1]) >= 1408


def stock_trace(prefix, line):
    """What that trace-cmd line traces in the workload's tasks, from its exec on.

    "start" takes the options of "record", and leaves the events in the kernel's rings. "record"
    does not wait for its readers to start, and can leave one CPU's events unread after so short a
    program.
    """
    tool, verb, *options = shlex.split(line)
    assert (tool, verb) == ("trace-cmd", "record")
    # The rename ends the launcher's own faults, and the clock orders it across CPUs.
    extra = ("-C", "mono", "-e", "task:task_rename", "-e", "sched:sched_process_fork")
    try:
        run(*prefix, tool, "start", *extra, *options)
        run(tool, "stop")
        trace = (TRACING / "trace").read_text()
    finally:
        run(tool, "reset")
        # "reset" leaves on what -c has set.
        for option in ("event-fork", "function-fork"):
            (TRACING / "options" / option).write_text("0")
    kept, written = re.search(r"entries-written: (\d+)/(\d+)", trace).groups()
    assert kept == written, "a ring overflowed"
    # By pid, since ftrace may not have saved a name.
    rename = re.search(r"task_rename: pid=(\d+) .* newcomm=mixed", trace)
    events = re.findall(r"-(\d+) +\[\d+\] (.*)", trace[rename.end() :])
    pids = {rename[1], *re.findall(rf" pid={rename[1]} child_comm=mixed child_pid=(\d+)", trace)}
    return [event for pid, event in events if pid in pids]


def stock_samples(prefix, line, folder):
    """The address of each fault that this perf line samples, in time order."""
    # -d adds the addresses. Without the rest, perf spends most of its time on what is not needed.
    line = line.replace("record", "record -d -B -N --no-bpf-event -o perf.data", 1)
    run(*prefix, *shlex.split(line), cwd=folder)
    script = run("perf", "script", "-i", "perf.data", "-F", "addr", cwd=folder).stdout
    return [int(word, 16) for word in script.split()]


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
    pfctl, saved = Client(prefix=fixed), folder / "saved"
    ledger = pfctl.diff("--socket", daemon.socket, "--save", saved, *view, "--", MIXED)
    own = sum(rows(ledger).get(cause, (0, 0))[0] for cause in ("before-exec", "other-task"))

    events = stock_trace(fixed, ledger["ftrace"]["equivalent"])
    assert sum("page_fault_" in event for event in events) == ledger["ftrace"]["count"] - own > 300
    if "-l" in view:
        assert sum("handle_mm_fault" in event for event in events) >= ledger["perf"]["counter"]

    theirs = stock_samples(fixed, ledger["perf"]["equivalent"], folder)
    if "--perf-freq" not in view:
        assert len(theirs) == ledger["perf"]["count"] > 300
        return
    faults = [f for f in pfctl.faults(*ALL, "-i", saved) if f["cause"] != "before-exec"]
    every = [int(f["address"], 16) for f in faults]
    ours = [int(f["address"], 16) for f in faults if f["cause"] != "perf-sampled"]
    assert (len(ours), len(every)) == (ledger["perf"]["count"], ledger["perf"]["counter"])
    # The period starts at 1, so the first fault is sampled. Timing picks a few of the others.
    for sampled in (ours, theirs):
        assert sampled[:1] == every[:1] and set(sampled) < set(every)


def test_without_tracepoints_or_kprobes_perf_still_works(folder):
    (folder / "empty").touch()
    refuse = f"mount --bind -o ro {folder}/empty {TRACING}/dynamic_events"
    hide = ("unshare", "--mount", "sh", "-c", f'{HIDE_TRACEPOINTS} && {refuse} && exec "$@"', "-")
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
