"""The instance that a service keeps ready between captures."""

from harness import TRACING, Daemon, Target, is_unused, kernel_objects, until


def instances(daemon):
    return [name for name in kernel_objects() if name.startswith(f"pfdiff-{daemon.pid}-")]


def capture_and_forget(daemon, *options):
    """Returns the instance that the capture used. Forget waits for the clean-up."""
    with Target("touch", 1) as target:
        daemon.pfctl("watch", *options, target.pid)
        (used,) = instances(daemon)
        target.work()
        daemon.pfctl("forget", target.pid)
    return used


def test_the_next_capture_takes_a_spare_that_never_traced(folder):
    with Daemon(folder) as daemon:
        assert not instances(daemon)
        used = capture_and_forget(daemon)
        (spare,) = instances(daemon)
        assert spare != used and is_unused(spare)
        for stats in (TRACING / "instances" / spare).glob("per_cpu/*/stats"):
            assert {"entries: 0", "read events: 0"} <= set(stats.read_text().splitlines())
        assert capture_and_forget(daemon) == spare
    assert not instances(daemon)


def test_a_size_that_a_user_chose_is_not_kept(folder):
    with Daemon(folder) as daemon:
        capture_and_forget(daemon)
        capture_and_forget(daemon, "--buffer-size", "64K")
        assert not instances(daemon)


def test_another_tool_may_remove_the_spare(folder):
    with Daemon(folder) as daemon:
        capture_and_forget(daemon)
        (spare,) = instances(daemon)
        (TRACING / "instances" / spare).rmdir()
        assert capture_and_forget(daemon) != spare


def test_an_idle_service_holds_nothing(folder):
    with Daemon(folder, "retention = 1s\n") as daemon:
        capture_and_forget(daemon)
        until(lambda: not instances(daemon), "the spare to expire")


def test_commands_in_a_row_fit_a_limit_of_one_capture(folder):
    with Daemon(folder, "captures = 1\n") as daemon:
        for _ in range(3):
            assert daemon.pfctl.json("diff", "--", "true")["both"] > 0
