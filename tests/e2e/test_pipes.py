"""Recordings through pipes: --save - and -i -."""

import json
import os
import pty
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, PFCTL, WORKLOAD, Target, read_line, run, until

TOUCHED = {"key": "touch_pages", "faults": 300, "major": 0}


@pytest.fixture
def shell(pfctl, folder):
    def run_line(line, status=0):
        script = f"pfctl() {{ {shlex.quote(PFCTL)} \"$@\"; }}; set -o pipefail; {line}"
        return run("bash", "-c", script, WORKLOAD, status=status, cwd=folder, **pfctl.options)

    return run_line


def test_the_recording_alone_goes_through_the_pipe(shell):
    done = shell(
        """pfctl diff --json --save - -- sh -c 'echo hello; exec "$0" touch 300' "$0" |
           tee saved | pfctl report --json --by symbol -i -"""
    )
    assert TOUCHED in json.loads(done.stdout)["rows"]
    hello, result = done.stderr.splitlines()
    assert hello == "hello" and json.loads(result)["both"] >= 300
    for line in (
        "pfctl report --json --by symbol -i - <saved",
        "pfctl report --json --by symbol -i <(cat saved)",
        "cat saved | pfctl diff -i - --save - | pfctl report --json --by symbol -i -",
    ):
        assert shell(line).stdout == done.stdout
    for words in ("- saved", "saved -"):
        compared = json.loads(shell(f"cat saved | pfctl compare --json {words}").stdout)
        assert compared["before"] == compared["after"] >= 300
    assert "only one" in shell("pfctl compare - - <saved", status=2).stderr
    assert "overwrite" in shell("pfctl diff -i - -o saved <saved", status=2).stderr
    assert "overwrite" in shell("pfctl diff -i saved --save - >>saved", status=2).stderr


def test_a_cut_stream_is_read_as_a_cut_file_is(shell):
    shell('pfctl diff --save - -- "$0" touch 300 >saved; head -c -1 saved >cut')
    file, pipe = shell("pfctl faults -i cut"), shell("cat cut | pfctl faults -i -")
    assert pipe.stdout == file.stdout and len(pipe.stdout.splitlines()) > 300
    assert "standard input is cut short" in pipe.stderr
    assert pipe.stderr == file.stderr.replace("cut is", "standard input is")


def test_other_streams_are_refused_at_once(shell):
    assert "not a pfdiff recording" in shell("yes | pfctl diff -i -", status=1).stderr
    assert "empty pipe" in shell("true | pfctl diff -i -", status=1).stderr
    assert "empty pipe" in shell("mkfifo fifo; pfctl diff -i fifo", status=1).stderr
    assert "TMPDIR" in shell("true | TMPDIR=/no/such pfctl diff -i -", status=1).stderr
    assert "standard output" in shell("pfctl diff --save - -- true >/dev/full", status=1).stderr


def test_a_terminal_is_refused(shell, folder):
    ends = pty.openpty()
    terminal = os.ttyname(ends[1])
    assert "terminal" in shell(f"pfctl diff -i - <{terminal}", status=2).stderr
    assert "terminal" in shell(f"pfctl diff --save - -- touch ran >{terminal}", status=2).stderr
    assert not (folder / "ran").exists()
    for end in ends:
        os.close(end)


def test_ctrl_c_ends_the_capture_and_not_its_reader(pfctl):
    with Target("touch", 300) as target:
        writer = pfctl.attach("diff", "--save", "-", target.pid).process
        reader = subprocess.Popen(
            [PFCTL, "report", "--json", "--by", "symbol", "-i", "-"],
            stdin=writer.stdout,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        target.work()
        until(lambda: catches_interrupt(reader.pid), "the reader to start")
        reader.send_signal(signal.SIGINT)
        assert "Ctrl-C again" in read_line(reader.stderr)
        writer.send_signal(signal.SIGINT)
        out, err = reader.communicate(timeout=PATIENCE)
        writer.communicate(timeout=PATIENCE)
    assert TOUCHED in json.loads(out)["rows"] and b"cut short" not in err


def catches_interrupt(pid):
    caught = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1
