"""Adds up pytest's reports. usage: totals.py FAILED_STAGES FOLDER"""

import sys
from pathlib import Path
from xml.etree import ElementTree


def main(failed_stages: int, folder: Path) -> int:
    cases = [
        case
        for report in folder.glob("*.xml")
        for case in ElementTree.parse(report).iter("testcase")
    ]
    failed = sum(
        case.find("failure") is not None or case.find("error") is not None for case in cases
    )
    skipped = sum(case.find("skipped") is not None for case in cases)
    # A stage can fail with no test to blame, as lint does, or a guest that does not boot.
    print(
        f"{len(cases) - failed - skipped} passed, {failed or failed_stages} failed, "
        f"{skipped} skipped"
    )
    return 1 if failed or failed_stages else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), Path(sys.argv[2])))
