"""Watches: while they run, after the process, after the daemon, and at the limits."""

import json
import os
import shutil

import pytest
from harness import TOP, TRACING, Client, Daemon, Target, in_region, kernel_state, until


@pytest.fixture
def own(folder):
    with Daemon(folder) as daemon:
        yield daemon


def listed(daemon):
    return [(c["pid"], c["state"]) for c in daemon.pfctl.json("list")["captures"]]


def check_answers(pfctl, *target, pages=300):
    assert pfctl.diff(*target)["both"] >= pages
    assert len(in_region(pfctl.faults(*target))) == pages
    assert pfctl.json("report", "--by", "symbol", *target)["rows"][0] == {
        "key": "touch_pages",
        "faults": pages,
        "major": 0,
    }
    assert f"touch_pages {pages}\n" in pfctl("export", "--format", "folded", *target).stdout


def test_a_watch_answers_while_it_runs_after_exit_and_after_a_restart(own):
    with Target("touch", 300) as target:
        assert own.pfctl("watch", target.pid).stderr.startswith("Tracing")
        assert "already" in own.pfctl("watch", target.pid).stderr
        own.pfctl.refuses("watch", "-g", target.pid, says="without -g")
        target.work()
        check_answers(own.pfctl, target.pid)
        assert own.pfctl.diff(target.pid)["capture"]["running"]
        own.pfctl.refuses("faults", "-g", target.pid, says="without -g")
        target.finish()
        until(lambda: listed(own) == [(target.pid, "exited")])
    before = own.pfctl.diff(target.pid)
    own.kill()
    own.start()
    check_answers(own.pfctl, target.pid)
    assert own.pfctl.diff("--id", before["capture"]["id"]) == before
    own.pfctl("forget", target.pid)
    assert listed(own) == [] and sorted(os.listdir(own.state)) == ["last-id", "lock"]


def test_stop_keeps_the_result(own):
    with Target("touch", 300) as target:
        own.pfctl("watch", target.pid)
        own.pfctl("stop", target.pid)
        assert not kernel_state()
        target.work()
        assert own.pfctl.diff(target.pid)["both"] == 0
        assert listed(own) == [(target.pid, "stopped")]
        assert own.pfctl.diff("--duration", "10ms", target.pid)["capture"]["id"] == 2
    own.pfctl.refuses("stop", os.getpid(), says="not watched")


@pytest.mark.alone
def test_after_sigkill_only_the_dead_daemons_instances_go(own):
    foreign = TRACING / "instances" / f"not-ours-{os.getpid()}"
    with Target("touch", 300) as target:
        own.pfctl("watch", target.pid)
        dead = kernel_state()
        private = Client().attach("diff", "--json", target.pid)
        target.work()
        until(
            lambda: sum(c["count"] for c in json.loads((own.state / "1.json").read_text())["tally"])
            >= 300,
            "the checkpoint",
        )
        own.kill()
        foreign.mkdir()
        try:
            own.start()
            own.pfctl("diff", target.pid)
            own.pfctl("forget", "--id", 2)
            assert foreign.exists() and len(kernel_state()) == 1 and kernel_state() != dead
        finally:
            foreign.rmdir()
        assert json.loads(private.interrupt())["both"] >= 300
        check_answers(own.pfctl, "--id", 1)
        ledger = own.pfctl.diff("--id", 1)
    assert ledger["capture"]["state"] == "interrupted" and "interrupted" in ledger["notes"][0]


def test_a_reused_pid_does_not_get_the_earlier_answer(own):
    """The state folder is edited to say that an earlier process had this one's pid."""
    with Target("touch", 300) as first:
        own.pfctl("watch", first.pid)
        first.work()
    own.stop()
    with Target("touch", 1) as second:
        summary = json.loads((own.state / "1.json").read_text())
        (own.state / "1.json").write_text(json.dumps(dict(summary, pid=second.pid, start_ticks=1)))
        own.start()
        attached = own.pfctl.attach("diff", "--json", second.pid)
        assert "--id 1" in attached.notices
        assert json.loads(attached.interrupt())["both"] == 0
        assert own.pfctl.diff("--id", 1)["both"] >= 300


def test_old_watches_go(folder):
    with Daemon(folder, "retention = 1s") as daemon, Target("touch", 1) as target:
        daemon.pfctl("watch", target.pid)
        target.finish()
        until(lambda: listed(daemon) == [], "the retention")
        assert not list(daemon.state.glob("1.*"))


def test_a_state_folder_of_format_1_still_opens(folder):
    """Made by watching 'workload touch 300' to its end."""
    shutil.copytree(TOP / "tests/samples/1/state", folder / "state")
    with Daemon(folder, "retention = 3650d") as daemon:
        (capture,) = daemon.pfctl.json("list")["captures"]
        assert daemon.pfctl.diff("--id", capture["id"])["both"] == capture["faults"]
        assert len(in_region(daemon.pfctl.faults("--id", capture["id"]))) == 300


def test_without_a_service_there_are_no_watches():
    Client().refuses("watch", os.getpid(), says="systemctl start pfdiffd.socket")
