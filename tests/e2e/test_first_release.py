"""What worked with the first release, commit 84aa067, still works.

tests/samples/1/release/ holds that release's answers to the calls below. To add a call, build that
commit, link this build's tests/ folder into its build folder, and run this file with PFDIFF_BUILD
set to that folder and PFDIFF_RECORD=1.
"""

import json
import os
import re
import shlex
import shutil
import socket

import pytest
from harness import PATIENCE, PFCTL, PFDIFFD, TOP, WORKLOAD, Client, Daemon, Target, run, until

SAMPLES = TOP / "tests/samples/1"
RELEASE = SAMPLES / "release"
RECORDING = "PFDIFF_RECORD" in os.environ
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
# Sentences may be reworded, so only their presence is compared.
PROSE = {"why", "remedy", "notes", "reason"}


def recorded(name, answer):
    """What the first release answered where this build has given `answer`."""
    path = RELEASE / f"{name}.json"
    if RECORDING:
        old = json.loads(path.read_text()) if path.exists() else {}
        entries = sorted({**old, **answer}.items())
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries)
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return json.loads(path.read_text())


def shape(value):
    """The same keys, with a type's name for each value. A list's items are merged into one."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, list):
        merged = None
        for item in value:
            merged = merge(merged, shape(item))
        return [merged] if value else []
    return None if value is None else type(value).__name__


def merge(one, other):
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: merge(one.get(key), other.get(key)) for key in {**one, **other}}
    if one and other and isinstance(one, list):
        return [merge(one[0], other[0])]
    return one or other


def check_shape(old, new, path):
    """A null or an empty list in the old answer tells nothing about the type."""
    if isinstance(old, dict):
        assert isinstance(new, dict) and not old.keys() - new.keys(), (path, old, new)
        for key in old:
            check_shape(old[key], new[key], f"{path}.{key}")
    elif isinstance(old, list):
        assert isinstance(new, list) and len(new) >= len(old), path
        if old:
            check_shape(old[0], new[0], path + "[]")
    elif old is not None:
        assert new == old, path


def check_values(old, new, path):
    """The new answer may have more keys."""
    if isinstance(old, dict):
        assert not old.keys() - new.keys(), path
        for key in old.keys() - PROSE:
            check_values(old[key], new[key], f"{path}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for index, pair in enumerate(zip(old, new)):
            check_values(*pair, f"{path}[{index}]")
    else:
        assert new == old, path


def keeps_shape(name, call, answer):
    check_shape(recorded(name, {call: shape(answer)})[call], shape(answer), call)
    return answer


def keeps_values(name, call, answer):
    check_values(recorded(name, {call: answer})[call], answer, call)


def ask(pfctl, line, **options):
    command, *argv = [WORKLOAD if word == "workload" else word for word in shlex.split(line)]
    if command == "faults":
        return pfctl.faults(*argv, **options)
    return pfctl.json(command, *argv, **options)


def test_each_command_takes_its_options():
    offered = {}
    for command in re.findall(r"^  ([a-z]+)  ", run(PFCTL, "--help").stdout, re.M) * RECORDING:
        text = run(PFCTL, command, "--help").stdout
        offered[command] = [
            word
            for short, long, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)(=?)", text, re.M)
            for option in (short, long)
            if option and long != "--help"
            for word in ([option, "1"] if value else [option])
        ]
    for command, argv in recorded("options", offered).items():
        # Options are parsed in order, so --help is reached only if all before it are known.
        run(PFCTL, command, *argv, "--help")
        run(PFCTL, command, *argv, "--no-such-option", "--help", status=2)


def test_each_config_key_keeps_its_meaning():
    shown = run(PFDIFFD, "--check-config", "--config", RELEASE / "pfdiffd.conf").stdout
    keeps_values("config", "shown", dict(line.split(" = ") for line in shown.splitlines()))


@pytest.mark.parametrize(
    "line",
    [
        "diff -g --latency --buffer-size 1M --duration 5m -- workload read 30",
        "diff --ftrace-events all --no-follow --perf-user-only --perf-freq 100 -- workload read 30",
        "faults --stacks --latency --kind anonymous --cause kernel-mode -- workload read 30",
        "report -g --latency -- workload touch 30",
        "report --by file,symbol,process,thread,kind,stack --top 3 -- workload touch 30",
        "latency -- workload touch 30",
        "latency --syscall readv -- workload reads 3",
        "latency --function nest -x workload --allow-unwinding -- workload nested 3",
        "stat --function write_inside --binary workload -e faults,cs -- workload writes 1",
        "explain",
        "explain kernel-mode",
    ],
)
def test_a_command_line_gives_the_same_keys(daemon, join, line):
    keeps_shape("commands", line, ask(Client(daemon.socket, preexec_fn=join), line))


def test_the_commands_for_watches(folder):
    with Daemon(folder) as daemon, Target("touch", 30) as target:
        pfctl = Client()
        named = ("--socket", daemon.socket)
        keeps_shape("commands", "watch", pfctl.json("watch", *named, "-g", target.pid))
        target.work()
        pfctl("stop", *named, target.pid)
        keeps_shape("commands", "list", pfctl.json("list", *named))
        assert pfctl.diff(*named, "--id", 1)["both"] >= 30
        pfctl("forget", *named, "--id", 1)
        doctor = pfctl.json("doctor", *named)
    # Which checks have a detail depends on the machine.
    checks = [dict(check, detail=check["detail"] and None) for check in doctor["checks"]]
    keeps_shape("commands", "doctor", dict(doctor, checks=checks))
    ids = [check["id"] for check in checks]
    assert set(recorded("commands", {"doctor's ids": ids})["doctor's ids"]) <= set(ids)


@pytest.mark.parametrize(
    "line",
    [
        "diff -i ../faults.pfdiff",
        "diff --ftrace-events all --perf-user-only --input ../faults.pfdiff",
        "faults --mapping [stack] -i ../faults.pfdiff",
        "faults --major -i ../faults.pfdiff",
        "latency -i ../faults.pfdiff",
        "latency --syscall readv -i syscall.pfdiff",
        "stat --function write_inside -x ./workload -i function.pfdiff",
    ],
)
@pytest.mark.arm64
def test_a_recording_gives_the_same_answer(line):
    """Made by: latency --syscall readv -- workload reads 3, and
    stat --function write_inside -x workload -e faults,cs -- workload writes 1"""
    keeps_values("recordings", line, ask(Client(), line, cwd=RELEASE))


@pytest.mark.parametrize(
    "line",
    [
        "report --by kind,file -i ../faults.pfdiff",
        "report --by symbol --top 3 -i ../faults.pfdiff",
        "compare --by kind ../faults.pfdiff ../faults.pfdiff",
    ],
)
def test_a_report_is_the_same_but_for_the_launchers_faults(line):
    """The first release wrongly counted the launcher's two faults as the program's."""
    launcher = Client().faults("--cause", "before-exec", "-i", SAMPLES / "faults.pfdiff")
    assert [(f["kind"], f["mapping"]) for f in launcher] == [("page-cache", LIBC)] * 2
    new = ask(Client(), line, cwd=RELEASE)
    old = recorded("recordings", {line: new})[line]
    rows = [row for row in old["rows"] if row["key"] in ("page-cache", f"page-cache | {LIBC}")]
    for counts in [] if RECORDING else [old, *rows]:
        for key in counts.keys() & {"total", "faults", "before", "after"}:
            counts[key] -= 2
        if "latency_ns" in counts:
            counts["latency_ns"] -= sum(fault["latency_ns"] for fault in launcher)
    check_values(old, new, line)


def test_the_exports(pfctl, folder):
    def export(form):
        Client()("export", "--format", form, "-i", SAMPLES / "faults.pfdiff", "-o", folder / form)
        return (folder / form).read_text()

    # As in reports, the launcher's two faults are no longer included.
    launcher = [] if RECORDING else ["__strchr_avx2 1", "libc.so.6+0x26270 1"]
    keeps_values("recordings", "folded", sorted(export("folded").splitlines() + launcher))
    # A fault with no latency is written as an instant, which has other keys.
    full = "chrome" if RECORDING else "chrome-full"
    pfctl("export", "--format", full, "-o", folder / "instants", "--", WORKLOAD, "touch", 1)
    chrome = json.loads(export(full))
    chrome["traceEvents"] += json.loads((folder / "instants").read_text())["traceEvents"]
    keeps_shape("commands", "chrome", chrome)
    # The brief form differs only in the arguments, and in how it gives stacks.
    brief, whole = (json.loads(export(form))["traceEvents"] for form in ("chrome", full))
    assert len(brief) == len(whole)
    for event, old in zip(brief, whole):
        assert event.pop("args").items() <= old.pop("args").items()
        assert old.items() <= event.items()
    assert "touch_pages" in export("html")


def test_a_state_folder_gives_the_same_answers(folder):
    shutil.copytree(SAMPLES / "state", folder / "state")
    with Daemon(folder, "retention = 3650d") as daemon:
        for line in ("list", "diff --id 1", "report --by kind --id 1"):
            keeps_values("state", line, ask(daemon.pfctl, line))
        with Connection(daemon) as connection:
            keeps_values("state", "GetSummary", connection.call("GetSummary", id=1))


class Connection(socket.socket):
    def __init__(self, daemon):
        super().__init__(socket.AF_UNIX)
        self.settimeout(PATIENCE)
        self.connect(str(daemon.socket))
        self.received = []

    def exchange(self, method, *fds, **parameters):
        message = {"method": method if "." in method else "io.pfdiff." + method}
        message["parameters"] = parameters
        socket.send_fds(self, [json.dumps(message).encode() + b"\0"], fds)
        data = b""
        while not data.endswith(b"\0"):
            more, received, _, _ = socket.recv_fds(self, 65536, 1)
            assert more
            data += more
            self.received += received
        return json.loads(data[:-1])

    def call(self, method, *fds, **parameters):
        reply = self.exchange(method, *fds, **parameters)
        assert "error" not in reply, reply
        return reply["parameters"]


def test_each_socket_method(folder):
    def call(method, *fds, **parameters):
        return keeps_shape("socket", method, connection.call(method, *fds, **parameters))

    options = dict(stacks=True, latency=True, all_tasks=False, perf_freq_hz=100, functions=[])
    options.update(buffer_bytes=1 << 20, duration_ns=10**12)
    with Daemon(folder) as daemon, Connection(daemon) as connection, Target("read", 30) as target:
        call("org.varlink.service.GetInfo")
        call("org.varlink.service.GetInterfaceDescription", interface="io.pfdiff")
        pidfd = os.pidfd_open(target.pid)
        flags = dict(pidfd=True, launched=False, record=True, watch=True)
        started = call("Start", pidfd, argv=["workload"], options=options, **flags)
        assert call("Find", pid=target.pid)["id"] == call("Find", pidfd, pidfd=True)["id"] == 1
        os.close(pidfd)
        target.work()
        until(lambda: connection.call("Wait", timeout_ms=1, **started)["perf"])
        assert call("Wait", timeout_ms=1, **started)["running"]
        call("Stop", **started)
        assert call("GetSummary", **started)["summary"]["counter"] >= 30
        call("List")
        call("OpenLog", **started)
        with open(connection.received.pop(), "rb") as log:
            assert os.pread(log.fileno(), 12, 0) == (SAMPLES / "state/1.log").read_bytes()[:12]
        check = connection.call("Doctor")["checks"][0]
        keeps_shape("socket", "Doctor", dict(check, detail=check["detail"] and None))
        call("Forget", **started)
        for method in ("Start", "Stop", "GetSummary", "Nothing"):
            reply = connection.exchange(method, **started)
            keeps_values("socket", f"{method}'s error", reply["error"])
            keeps_shape("socket", f"{method}'s error reply", reply)


def file_offset(function):
    text = run("objdump", "-F", f"--disassemble={function}", WORKLOAD).stdout
    return int(re.search(rf"<{function}> \(File Offset: (\w+)\):", text)[1], 16)


@pytest.mark.parametrize(
    "scope, name, mode", [("syscall", "readv", "reads"), ("user_function", "write_inside", "writes")]
)
def test_a_scope_over_the_socket(daemon, join, scope, name, mode):
    options = dict(scope=scope, scope_name=name, counters=["page-faults"])
    with Connection(daemon) as connection, Target(mode, 3, preexec_fn=join) as target, open(
        WORKLOAD
    ) as binary:
        fds = []
        if scope == "user_function":
            options.update(scope_binary="workload", scope_offset=file_offset(name))
            fds.append(binary.fileno())
        started = connection.call("Start", *fds, pid=target.pid, options=options)
        target.work()
        until(lambda: connection.call("Wait", timeout_ms=1, **started)["calls"] == 3, "the calls")
        connection.call("Stop", **started)
        reply = keeps_shape("socket", scope, connection.call("GetSummary", **started))
        connection.call("Forget", **started)
    result = reply["summary"]["scope"]
    assert (result["calls"], result["events"][0]["inside"]) == (3, 300)
