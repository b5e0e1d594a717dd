"""Checks that the includes are as doc/architecture.md draws them, and that the core is pure.

usage: layers.py BUILD_DIR
"""

import re
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
# The core may use memory, strings and GLib's containers: nothing that reaches the kernel or a clock.
PURE = re.compile(
    r"pf_|mem|str|__(stack_chk|asan|ubsan|mem)|_GLOBAL_|g_(malloc|realloc|free|str|array|ptr_array"
    r"|hash_table|queue|list|rc_box|int|direct|bit|assertion)"
)


def read_layers() -> dict[str, list[str]]:
    """Each program's folders, top first, from the picture in the manual."""
    picture = (TOP / "doc/architecture.md").read_text().split("## Layers")[1].split("```")[1]
    folders = re.findall(r"\b(?:client|common|daemon)/[a-z/]*", picture)
    return {
        program: [f.rstrip("/") for f in folders if f.startswith((program, "common"))]
        for program in ("client", "daemon")
    }


def check_includes() -> list[str]:
    problems = []
    for program, layers in read_layers().items():
        for path in sorted([*(TOP / program).rglob("*.[ch]"), *(TOP / "common").rglob("*.[ch]")]):
            name = path.relative_to(TOP)
            if name.name == "main.c":
                continue
            if str(name.parent) not in layers:
                problems.append(f"{name}: doc/architecture.md does not show its folder")
                continue
            allowed = layers[layers.index(str(name.parent)) :]
            for header in re.findall(r'^#include "(.+/.+)"', path.read_text(), re.MULTILINE):
                # The build makes a few headers, which are in no layer.
                if (TOP / header).exists() and str(Path(header).parent) not in allowed:
                    problems.append(f"{name}: {header} is not in its folder or one below it")
    return problems


def check_core(build: Path) -> list[str]:
    objects = sorted(build.glob("common/*.p/core_*.o"))
    problems = [] if objects else [f"{build} has no objects of the core; build it first"]
    for path in objects:
        needed = subprocess.check_output(["gcc-nm", "-uj", path], text=True).split()
        problems += [f"{path.name} calls {name}" for name in needed if not PURE.match(name)]
    return problems


if __name__ == "__main__":
    sys.exit("\n".join(sorted({*check_includes(), *check_core(Path(sys.argv[1]))})) or None)
