"""Captures of several processes: lists of pids, trees, names, cgroups and units."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from harness import WORKLOAD, Daemon, Target, balanced, in_region, rows, run, until

N = 200


def touches(pfctl, saved):
    """How many of the workload's own faults each process took, by cause."""
    counts = {}
    for fault in in_region(pfctl.faults("-i", saved)):
        key = (fault["pid"], fault["cause"])
        counts[key] = counts.get(key, 0) + 1
    return counts


def move(pid, cgroup):
    (cgroup / "cgroup.procs").write_text(str(pid))


def is_in_filter(pid):
    return any(
        str(pid) in run("cat", path, status=None).stdout.split()
        for path in run("sh", "-c", "echo /sys/kernel/tracing/instances/*/set_event_pid").stdout.split()
    )


@pytest.fixture
def slice_(cgroup):
    """Stands in for a slice, whose units come and go."""
    yield cgroup
    for folder, _, _ in os.walk(cgroup, topdown=False):
        if folder != str(cgroup):
            until(lambda: not open(f"{folder}/cgroup.procs").read())
            os.rmdir(folder)


def test_a_list_covers_each_pid_and_ends_with_the_last(pfctl, folder):
    with Target("touch", N) as first, Target("touch", 2 * N) as second, Target("touch", N) as other:
        attached = pfctl.attach("diff", "--json", "--save", folder / "saved", f"{first.pid},{second.pid}")
        for target in (first, other, second):
            target.work()
            target.finish()
        ledger = balanced(json.loads(attached.output()))
    assert touches(pfctl, folder / "saved") == {(first.pid, None): N, (second.pid, None): 2 * N}
    assert (ledger["capture"]["processes"], ledger["capture"]["state"]) == (2, "exited")
    assert f"-p {first.pid},{second.pid}" in ledger["perf"]["equivalent"]


def test_a_bare_pid_names_what_it_leaves_out_and_a_tree_covers_it(pfctl, folder):
    with Target("touch", N, prefix=("timeout", "--foreground", "60")) as parent:
        done = pfctl("diff", "--duration", "10ms", parent.pid)
        assert "1 running descendant" in done.stdout + done.stderr
        assert f"--tree {parent.pid}" in " ".join((done.stdout + done.stderr).split())
        attached = pfctl.attach("diff", "--json", "--save", folder / "saved", "--tree", parent.pid)
        parent.work()
        parent.finish()
        ledger = balanced(json.loads(attached.output()))
    assert list(touches(pfctl, folder / "saved").values()) == [N]
    assert ledger["capture"]["processes"] == 2


def test_a_name_covers_its_matches_and_counts_their_earlier_faults(pfctl, folder):
    name = f"pf{os.getpid()}x"
    program = shutil.copy(WORKLOAD, folder / name)
    with Target("touch", N, program=program) as one, Target("touch", N, program=program) as two:
        stats = [open(f"/proc/{t.pid}/stat").read().split() for t in (one, two)]
        pfctl.refuses("diff", "--name", name[:-1] + "y", says=("no process is named", name))
        attached = pfctl.attach("diff", "--json", "--save", folder / "saved", "--name", name[:-1] + "[x-z]")
        one.work()
        two.work()
        ledger = balanced(json.loads(attached.interrupt()))
    assert touches(pfctl, folder / "saved") == {(one.pid, None): N, (two.pid, None): N}
    assert ledger["capture"]["faults_before"] == sum(int(s[9]) + int(s[11]) for s in stats)


@pytest.mark.kernels
def test_processes_enter_and_leave_a_cgroup(slice_, folder):
    inside, outside = slice_ / "in", slice_ / "out"
    (inside / "below").mkdir(parents=True)
    outside.mkdir()
    with Daemon(folder) as daemon, Target("touch", N) as stays, Target("touch", N) as leaves, Target(
        "touch", N
    ) as enters, Target("touch", N) as rushes, Target("touch", N) as bystander:
        move(stays.pid, inside / "below")
        move(leaves.pid, inside)
        move(bystander.pid, outside)
        attached = daemon.pfctl.attach("diff", "--json", "--save", folder / "saved", "--cgroup", inside)
        move(leaves.pid, outside)
        move(enters.pid, inside)
        until(lambda: is_in_filter(enters.pid))
        daemon.process.send_signal(signal.SIGSTOP)
        move(rushes.pid, inside)
        for target in (stays, leaves, enters, rushes, bystander):
            target.work()
        daemon.process.send_signal(signal.SIGCONT)
        ledger = balanced(json.loads(attached.interrupt()))
        assert touches(daemon.pfctl, folder / "saved") == {
            (stays.pid, None): N,
            (enters.pid, None): N,
            (leaves.pid, "left-cgroup"): N,
            (rushes.pid, "ftrace-unlisted"): N,
        }
    assert ledger["perf"]["counter"] == ledger["perf"]["count"]


@pytest.mark.kernels
def test_a_unit_is_followed_through_a_restart_and_its_neighbour_is_not(pfctl, slice_, folder):
    name = f"pfdiff-test-{os.getpid()}"
    unit, neighbour = slice_ / f"{name}.service", slice_ / "neighbour.service"
    unit.mkdir()
    neighbour.mkdir()
    pfctl.refuses("diff", "--unit", name + "x", says=("no running unit", f"{name}.service"))
    attached = pfctl.attach("diff", "--json", "-g", "--save", folder / "saved", "--unit", name)
    expected = {}
    for cgroup in (unit, neighbour, unit):
        with Target("touch", N, preexec_fn=lambda: move(0, cgroup)) as target:
            if cgroup == unit:
                until(lambda: is_in_filter(target.pid))
                expected[target.pid, None] = N
            target.work()
        cgroup.rmdir()
        cgroup.mkdir()
    balanced(json.loads(attached.interrupt()))
    assert touches(pfctl, folder / "saved") == expected
    assert {f["stack_end"] for f in in_region(pfctl.faults("-i", folder / "saved"))} == {"whole"}


def test_a_cgroup_that_forks_without_pause_has_no_unexplained_fault(pfctl, cgroup, join):
    loop = "while :; do /bin/true; done"
    shells = [subprocess.Popen(["sh", "-c", loop], preexec_fn=join)]
    try:
        attached = pfctl.attach("diff", "--json", "--ftrace-events", "all", "--cgroup", cgroup)
        for _ in range(5):
            shells.append(subprocess.Popen(["sh", "-c", loop], preexec_fn=join))
            until(lambda: is_in_filter(shells[-1].pid))
        ledger = balanced(json.loads(attached.interrupt()))
    finally:
        for shell in shells:
            shell.kill()
            shell.wait()
    assert ledger["both"] > 0 and "other-task" not in rows(ledger)


def test_a_scope_follows_a_cgroup(pfctl, cgroup, join):
    with Target("quick-calls", N, preexec_fn=join) as target:
        attached = pfctl.attach("latency", "--json", "--syscall", "getppid", "--cgroup", cgroup)
        target.work()
        assert json.loads(attached.interrupt())["calls"] == N
