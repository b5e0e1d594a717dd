import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Daemon, kernel_state


def open_folder():
    """Unlike pytest's own, one that other users can reach, on a real file system."""
    path = Path(tempfile.mkdtemp(prefix="pfdiff-test.", dir="/var/tmp"))
    path.chmod(0o755)
    return path


@pytest.fixture
def folder():
    path = open_folder()
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def daemon():
    path = open_folder()
    with Daemon(path) as shared:
        yield shared
    shutil.rmtree(path)


@pytest.fixture
def pfctl(daemon):
    return daemon.pfctl


@pytest.fixture(autouse=True)
def nothing_is_left():
    before = set(kernel_state())
    yield
    assert set(kernel_state()) <= before
