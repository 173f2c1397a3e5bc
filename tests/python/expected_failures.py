"""The lists of conformance tests that do not pass: blocks of `OUTCOME: REASON`, each with indented names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any


def read(path: Path) -> dict[str, str]:
    """The outcome of each test that is listed."""
    outcomes, outcome = {}, ""
    for line in path.read_text().splitlines():
        if line.startswith(" "):
            outcomes[line.strip()] = outcome
        else:
            outcome = line.partition(":")[0]
    return outcomes


def write(path: Path, header: str, tests: Iterable[Any]) -> None:
    """Each test has a `name`, an `outcome` and a `reason`."""
    groups: dict[str, list[str]] = {}
    for test in tests:
        groups.setdefault(f"{test.outcome}: {test.reason}", []).append(f"  {test.name}")
    blocks = ["\n".join([reason, *sorted(names)]) for reason, names in sorted(groups.items())]
    path.write_text("\n\n".join([header, *blocks]) + "\n")
