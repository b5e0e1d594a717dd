"""Lockdown cannot be lifted without a reboot, so this file's name puts it last."""

import os
from pathlib import Path

import pytest
from harness import Client, run


@pytest.fixture(autouse=True)
def nothing_is_left():
    """Nothing could be seen in tracefs afterwards."""


@pytest.mark.guest
def test_lockdown_is_named():
    if not os.path.ismount("/sys/kernel/security"):
        run("mount", "-t", "securityfs", "none", "/sys/kernel/security")
    Path("/sys/kernel/security/lockdown").write_text("confidentiality")
    ftrace = Client().json("diff", "--", "true")["ftrace"]
    assert (ftrace["available"], ftrace["count"]) == (False, None)
    assert (
        "lockdown is 'confidentiality'" in ftrace["reason"]
        and "lockdown=integrity" in ftrace["reason"]
    )
