"""Each cmocka program, so that one run counts every test."""

import pytest
from harness import BUILD, TOP, run


@pytest.mark.parametrize("name", sorted(p.stem for p in (TOP / "tests/unit").glob("test-*.c")))
def test_unit(name):
    assert "[  PASSED  ]" in run(BUILD / "tests" / name).stderr
