"""pfctl metrics, and its way through node_exporter into Prometheus."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import urllib.request

import pytest
from harness import PFCTL, WORKLOAD, Client, Daemon, Target, freeze, run, until

LABELS = 'user="root",kind="command",target="workload"'
FAULTS = f"pfdiff_faults_total{{{LABELS}}}"
RUNNING = f"pfdiff_running_watches{{{LABELS}}}"


@pytest.fixture
def own(folder):
    with Daemon(folder, config="group = nogroup\n") as daemon:
        yield daemon


def metrics(pfctl):
    lines = [line for line in pfctl("metrics").stdout.splitlines() if not line.startswith("#")]
    series = {name: int(value) for name, value in (line.rsplit(" ", 1) for line in lines)}
    assert len(series) == len(lines)
    return series


def watch_to_its_end(pfctl, *work, **options):
    with Target(*work, **options) as target:
        number = pfctl.json("watch", target.pid)["id"]
        target.work()
        pfctl("stop", target.pid)
    return number


def test_a_counter_never_falls_while_the_service_runs(own):
    assert metrics(own.pfctl) == {}
    first = watch_to_its_end(own.pfctl, "touch", 300)
    with Target("touch", 500) as target:
        own.pfctl("watch", target.pid)
        target.work()
        both = metrics(own.pfctl)
        listed = sum(capture["faults"] for capture in own.pfctl.json("list")["captures"])
        assert 800 <= both[FAULTS] == listed < 850 and both[RUNNING] == 1
        assert both[f"pfdiff_unexplained_faults_total{{{LABELS}}}"] == 0
        own.pfctl("forget", "--id", first)
        assert metrics(own.pfctl) == both
        # This one is forgotten while it runs, and before anyone has asked for its counts.
        with Target("touch", 200) as brief:
            own.pfctl("watch", brief.pid)
            brief.work()
            own.pfctl("forget", brief.pid)
        until(lambda: metrics(own.pfctl)[FAULTS] >= listed + 200)
        own.pfctl("forget", target.pid)
    until(lambda: metrics(own.pfctl) == {})


def test_a_restart_resets_a_counter_wholly(own):
    watch_to_its_end(own.pfctl, "touch", 500)
    own.stop()
    own.start()
    watch_to_its_end(own.pfctl, "touch", 100)
    assert 100 <= metrics(own.pfctl)[FAULTS] < 150


def test_a_name_rules_watches_and_skips_go_by_its_pattern(folder):
    stem = f"metric{os.getpid()}"
    labels = f'user="root",kind="name",target="{stem}?"'
    programs = [shutil.copy(WORKLOAD, folder / f"{stem}{letter}") for letter in "ab"]
    with Daemon(folder, "captures = 2") as daemon:
        pfctl = daemon.pfctl
        with Target("touch", 300, program=programs[0]) as first:
            pfctl("watch", "--name", stem + "?")
            with Target("touch", 500, program=programs[1]) as second:
                refused = f'pfdiff_rule_skipped_matches_total{{{labels},reason="refused"}}'
                until(lambda: metrics(pfctl)[refused] == 1)
                first.work()
                pfctl("stop", first.pid)
                until(lambda: metrics(pfctl)[f"pfdiff_rule_started_watches_total{{{labels}}}"] == 2)
                second.work()
                series = metrics(pfctl)
    assert 800 <= series[f"pfdiff_faults_total{{{labels}}}"] < 850
    assert all(labels in name for name in series)


def test_a_cgroup_and_a_unit_go_by_their_full_names(own, cgroup):
    name = f"metric{os.getpid()}"
    unit = cgroup / f"{name}.service"
    unit.mkdir()
    try:
        for target in (("--cgroup", unit), ("--unit", name)):
            own.pfctl("watch", *target)
        series = metrics(own.pfctl)
    finally:
        unit.rmdir()
    for kind, target in (("cgroup", f"/{cgroup.name}/{unit.name}"), ("unit", unit.name)):
        for family in ("running_watches", "rule_started_watches_total"):
            assert series[f'pfdiff_{family}{{user="root",kind="{kind}",target="{target}"}}'] == 1


def test_rules_that_look_alike_once_escaped_share_a_series(own):
    for name in ("odd\n", "odd\\x0a"):
        own.pfctl("watch", "--name", name)
    assert len([name for name in metrics(own.pfctl) if "rule_started" in name]) == 1


def test_major_faults_and_losses(own, folder):
    (folder / "data").write_bytes(os.urandom(16 << 20))
    watch_to_its_end(own.pfctl, "evicted", 4096, 64, folder / "data")
    assert metrics(own.pfctl)[f"pfdiff_major_faults_total{{{LABELS}}}"] == 64
    with Target("touch", 5000) as target:
        own.pfctl("watch", "--buffer-size", "8K", target.pid)
        freeze(own.process.pid)
        target.work()
        own.process.send_signal(signal.SIGCONT)
        own.pfctl("stop", target.pid)
        ledger = own.pfctl.json("diff", target.pid)
    for side in ("ftrace", "perf"):
        lost = metrics(own.pfctl)[f'pfdiff_lost_records_total{{{LABELS},side="{side}"}}']
        assert lost == ledger[side]["lost"] > 0


def test_what_needs_ftrace_is_left_out_without_it(folder):
    hide = 'mount -t tmpfs -o ro none /sys/kernel/tracing && exec "$@"'
    with Daemon(folder, prefix=("unshare", "-m", "sh", "-c", hide, "sh")) as daemon:
        watch_to_its_end(daemon.pfctl, "touch", 300)
        series = metrics(daemon.pfctl)
    assert series[FAULTS] >= 300
    assert not [name for name in series if "ftrace" in name or "unexplained" in name]


def test_a_member_sees_only_their_own(own, folder):
    prefix = ("setpriv", "--reuid=65534", "--regid=65534", "--groups=65534")
    member = Client(own.socket, prefix=prefix, program=shutil.copy(PFCTL, folder))
    watch_to_its_end(own.pfctl, "touch", 10)
    watch_to_its_end(member, "touch", 10, prefix=prefix, program=shutil.copy(WORKLOAD, folder))
    theirs = metrics(member)
    assert theirs and all('user="nobody"' in name for name in theirs)
    assert len(metrics(own.pfctl)) == 2 * len(theirs)


def test_the_file_is_replaced_in_one_step(own, folder):
    path, link = folder / "pfdiff.prom", folder / "link"
    path.write_text("old")
    link.symlink_to(path)
    Client("/no/socket")("metrics", "-o", path, status=1)
    with open(path) as reader:
        own.pfctl("metrics", "-o", link)
        assert reader.read() == "old"
    assert link.is_symlink() and path.read_text() == own.pfctl("metrics").stdout
    own.pfctl.refuses("metrics", "-o", folder / "no/file", says="cannot replace")


@contextlib.contextmanager
def server(*argv):
    """Yields its address. The port stays reserved, bound but not listening, until it has ended."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        with subprocess.Popen([*argv, f"--web.listen-address={address}"]) as process:
            try:
                yield address
            finally:
                process.kill()


def query(address, name):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError):
        with direct.open(f"http://{address}/api/v1/query?query={name}", timeout=10) as reply:
            results = json.load(reply)["data"]["result"]
        return {row["metric"]["target"]: int(row["value"][1]) for row in results}
    return {}


@pytest.mark.prometheus
@pytest.mark.native
def test_prometheus_scrapes_it_from_node_exporter(own, folder):
    config = folder / "prometheus.yml"
    collect = ("--collector.textfile", f"--collector.textfile.directory={folder}")
    names = {'a"b\\c\n} 1': 'a"b\\c\\x0a} 1', "\udcff": "\\xff", "\udcfe": "\\xfe", "é": "é"}
    with server("prometheus-node-exporter", "--collector.disable-defaults", *collect) as exporter:
        job = {"job_name": "node", "static_configs": [{"targets": [exporter]}]}
        config.write_text(
            json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]})
        )
        with server(
            "prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder}/data"
        ) as prometheus:
            for name in names:
                (folder / name).symlink_to(WORKLOAD)
                watch_to_its_end(own.pfctl, "touch", 300, program=folder / name)
            own.pfctl("watch", "--name", 'no"such\n')
            own.pfctl("metrics", "-o", folder / "pfdiff.prom")
            with open(folder / "pfdiff.prom") as text:
                assert run("promtool", "check", "metrics", stdin=text).stderr == ""
            scraped = until(lambda: query(prometheus, "pfdiff_faults_total"), "a scrape")
    listed = [capture["faults"] for capture in own.pfctl.json("list")["captures"]]
    assert scraped == dict(zip(names.values(), listed)) and min(listed) >= 300
