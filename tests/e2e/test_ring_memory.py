"""Rings that do not fit are refused before any is made."""

import contextlib
import mmap
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import MAP_POPULATE, PFCTL, TWOPAGE, Client, Daemon, Target, is_alive, read_line, run


def size_that_fits(pfctl, *argv, says):
    refusal = pfctl("diff", *argv, status=1).stderr
    assert says in refusal and len(refusal.splitlines()) == 1, refusal
    return int(re.search(r"--buffer-size (\d+)M would fit", refusal)[1])


def test_the_quota_counts_every_ring_and_names_the_largest_size_that_fits(folder):
    # Rings of 4M take 9.6M on each CPU, and --latency adds 4M.
    with Daemon(folder, f"buffer_memory = {12 * os.cpu_count()}M") as daemon:
        assert size_that_fits(daemon.pfctl, "--buffer-size=8M", "--", "true", says="need") == 4
        assert daemon.pfctl.diff("--buffer-size=4M", "--", TWOPAGE)["both"] == 2
        argv = ("--latency", "--buffer-size=4M", "--", "true")
        assert size_that_fits(daemon.pfctl, *argv, says="buffer_memory is") == 2


def kills():
    return re.search(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())[1]


@pytest.mark.guest
def test_rings_never_take_the_memory_of_a_large_process(pfctl):
    before = kills()
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_POPULATE
    with mmap.mmap(-1, 600 << 20, flags), Target("touch") as target:
        for client, size in ((pfctl, "512M"), (Client(), "1G")):
            argv = ("--buffer-size", size, target.pid)
            fitting = size_that_fits(client, *argv, says="not enough memory")
        # Each fits alone, and all together do not. They share no daemon.
        argv = [PFCTL, "diff", f"--buffer-size={fitting}M", str(target.pid)]
        with contextlib.ExitStack() as stack:
            rivals = []
            for _ in range(3):
                process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
                rivals.append(stack.enter_context(process))
                stack.callback(process.terminate)
            lines = [read_line(rival.stderr) for rival in rivals]
        assert any(line.startswith("Tracing") for line in lines), lines
        assert any("--buffer-size" in line for line in lines), lines
        assert is_alive(target.pid) and kills() == before


@pytest.fixture
def limited_cgroup():
    """A cgroup with no limit of its own, inside one of 128M, in whichever version has memory."""
    old = run("findmnt", "-nft", "cgroup", "-O", "memory", "-o", "TARGET", status=None).stdout
    mount = Path(old.strip() or "/sys/fs/cgroup")
    outer = mount / f"pfdiff-test-memory-{os.getpid()}"
    if not old:
        (mount / "cgroup.subtree_control").write_text("+memory")
    (outer / "inner").mkdir(parents=True)
    (outer / ("memory.limit_in_bytes" if old else "memory.max")).write_text("128M")
    yield outer / "inner"
    (outer / "inner").rmdir()
    outer.rmdir()


@pytest.mark.guest
def test_a_cgroup_limit_above_the_daemon_counts(limited_cgroup):
    pfctl = Client(preexec_fn=lambda: (limited_cgroup / "cgroup.procs").write_text("0"))
    says = f"the cgroup {limited_cgroup.parent} has"
    fitting = size_that_fits(pfctl, "--buffer-size=64M", "--", "true", says=says)
    assert pfctl.diff(f"--buffer-size={fitting}M", "--", TWOPAGE)["both"] == 2
