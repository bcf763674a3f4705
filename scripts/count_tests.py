"""Passes on the output of `ctest --verbose`, and adds up what its suites count."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable

KINDS = ("passed", "failed", "skipped")

SUITE_OUTPUT = re.compile(r"(\d+): (.*)")
SUITE_END = re.compile(r" *\d+/\d+ Test +#(\d+): .*?[ *.](\w[\w :]*?) +[\d.]+ sec$")
SUMMARIES = [
    re.compile(pattern)
    for pattern in (
        # pytest's last line, which leaves out each count of zero.
        r"(\d+ [\w ]+, )*(?P<passed>\d+) passed\b.* in [\d.]+s",
        r"(\d+ [\w ]+, )*(?P<failed>\d+) failed\b.* in [\d.]+s",
        r"(\d+ [\w ]+, )*(?P<failed>\d+) errors?\b.* in [\d.]+s",
        r"(\d+ [\w ]+, )*(?P<skipped>\d+) skipped\b.* in [\d.]+s",
        # GoogleTest.
        r"\[  PASSED  \] (?P<passed>\d+) test",
        r"\[  FAILED  \] (?P<failed>\d+) test",
        r"\[  SKIPPED \] (?P<skipped>\d+) test",
        # lit.
        r"  (?:Passed|Expectedly Failed) *: +(?P<passed>\d+) ",
        r"  (?:Failed|Unresolved|Timed Out|Unexpectedly Passed) *: +(?P<failed>\d+) ",
        r"  (?:Unsupported|Skipped) *: +(?P<skipped>\d+) ",
    )
]


def count(lines: Iterable[str]) -> Counter[str]:
    suites: dict[str, Counter[str]] = defaultdict(Counter)
    for line in lines:
        print(line, end="", flush=True)
        if output := SUITE_OUTPUT.match(line):
            for summary in filter(None, (s.match(output[2]) for s in SUMMARIES)):
                numbers = summary.groupdict().items()
                suites[output[1]].update({kind: int(n) for kind, n in numbers})
        elif end := SUITE_END.match(line):
            # A suite that crashed, or that prints no summary, counts as one test.
            kind = {"Passed": "passed", "Skipped": "skipped"}.get(end[2], "failed")
            counts = suites[end[1]]
            if not (counts["failed"] if kind == "failed" else counts.total()):
                counts[kind] += 1
    return sum(suites.values(), Counter())


if __name__ == "__main__":
    totals = count(sys.stdin)
    print(", ".join(f"{totals[kind]} {kind}" for kind in KINDS))
    sys.exit(1 if totals["failed"] or not totals["passed"] else 0)
