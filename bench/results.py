"""The results file: a list of rows, each one runner's figures for one case."""

import json
from pathlib import Path

from harness import Figures

Results = dict[tuple[str, str, str], Figures]


def key(row: Figures) -> tuple[str, str, str]:
    return row["suite"], row["case"], row["runner"]


def read(*paths: Path) -> Results:
    """Where files hold the same row, the last wins."""
    return {key(row): row for path in paths for row in json.loads(path.read_text())}


def write(results: Results, path: Path) -> None:
    path.write_text("[\n" + ",\n".join(json.dumps(row) for row in results.values()) + "\n]\n")
