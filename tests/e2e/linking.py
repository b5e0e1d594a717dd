"""Links the workloads that have their code in many sections, as the manual says to."""

import os

from harness import BUILD, PAGE, run

PROGRAMS = BUILD / "tests/workloads/findings"
HOT_FUNCTIONS = 128


def write_by_page(path, content):
    """A large write may make large folios, and newer kernels map each of those in one fault."""
    path.unlink(missing_ok=True)
    with open(path, "wb", buffering=0) as file:
        for at in range(0, len(content), PAGE):
            file.write(content[at : at + PAGE])
    return path


def link(name, program, order=None, flags=()):
    if order is not None:
        sections = program.with_suffix(".sections")
        sections.write_text(run("sed", "s/^/.text*./", stdin=None, input=order).stdout)
        flags = [*flags, f"-Wl,--section-ordering-file={sections}"]
    archive = PROGRAMS / f"lib{name}.a"
    run("cc", "-fuse-ld=gold", "-o", program, *flags, "-Wl,-u,main", archive)
    os.chmod(write_by_page(program, program.read_bytes()), 0o755)
    return program


def code_faults(pfctl, program):
    faults = pfctl.faults("--mapping", program, "--", program)
    return sum(fault["access"] == "exec" for fault in faults)
