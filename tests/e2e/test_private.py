"""A private daemon that finishes its clean-up after pfctl has exited."""

import os
import subprocess

from harness import PFCTL, TRACING, children_of, is_alive, kernel_objects, read_line, until


def test_pfctl_and_its_pipes_do_not_wait_for_the_instance_to_go():
    with subprocess.Popen(
        [PFCTL, "diff", "--", "sh", "-c", "echo ready; read line"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=dict(os.environ, PFDIFF_SOCKET=""),
    ) as pfctl:
        assert read_line(pfctl.stdout) == "ready\n"
        prefixes = tuple(f"pfdiff-{pid}-" for pid in children_of(pfctl.pid))
        (name,) = [n for n in kernel_objects() if n.startswith(prefixes)]
        daemon = int(name.split("-")[1])
        # While one of its files is open, the daemon cannot remove the instance and keeps trying.
        with open(TRACING / "instances" / name / "tracing_on"):
            output, _ = pfctl.communicate(b"\n")
            assert is_alive(daemon)
        assert pfctl.returncode == 0 and b"ftrace" in output
    until(lambda: not is_alive(daemon), "the daemon's exit")
    assert not (TRACING / "instances" / name).exists()
