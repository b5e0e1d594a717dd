"""ftrace's side on a kernel without the page fault tracepoints. On x86, a mount hides them."""

from collections import Counter

import pytest
from harness import (
    ALL,
    HIDE_TRACEPOINTS,
    TRACING,
    WORKLOAD,
    Daemon,
    Target,
    balanced,
    in_region,
    kernel_state,
    rows,
    until,
)

pytestmark = [pytest.mark.guest, pytest.mark.arm64]
N = 100


@pytest.fixture
def pfctl(folder):
    hide = ("unshare", "--mount", "sh", "-c", f'{HIDE_TRACEPOINTS} && exec "$@"', "-")
    with Daemon(folder, prefix=hide if (TRACING / "events/exceptions").exists() else ()) as daemon:
        yield daemon.pfctl
        until(lambda: not kernel_state(), "the kprobe's removal")


def test_calls_pair_with_samples(pfctl, folder):
    saved = folder / "saved"
    ledger = pfctl.diff(*ALL, "-g", "--save", saved, "--", WORKLOAD, "touch", N)
    assert ledger["ftrace"]["feed"] == "kprobe"
    assert ledger["both"] == ledger["perf"]["counter"]
    faults = in_region(pfctl.faults("-i", saved))
    traits = ("seen_by", "access", "kind", "reason")
    assert Counter(tuple(f[key] for key in traits) for f in faults) == {
        ("both", "write", "anonymous", "first-touch"): N
    }
    assert all(len(f["stack"]) > 2 for f in faults)

    assert rows(pfctl.diff("--", WORKLOAD, "segv", N))["refused-early"] == (0, N)
    with Target("mlock", N) as target:
        assert rows(balanced(pfctl.while_working(target, "diff", *ALL)))["no-fault"] == (N, 0)
