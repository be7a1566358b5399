"""Add up pytest's JUnit reports into the closing line."""

import sys
from xml.etree import ElementTree


def total(paths: list[str], *counts: str) -> int:
    suites = [suite for path in paths for suite in ElementTree.parse(path).iter("testsuite")]
    return sum(int(suite.attrib[count]) for suite in suites for count in counts)


if __name__ == "__main__":
    reports = sys.argv[1:]
    failed, skipped = total(reports, "failures", "errors"), total(reports, "skipped")
    passed = total(reports, "tests") - failed - skipped
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
