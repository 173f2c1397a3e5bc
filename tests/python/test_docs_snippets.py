"""Runs the shell and Python snippets of the manual, in order, in a folder that holds only `demo/`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SNIPPET = re.compile(r"^(<!-- not run: .*-->\n)?```(sh|python)\n((?s:.*?))^```", re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md", "docs/python.md"])
def test_snippets_run(page, tmp_path):
    (tmp_path / "demo").symlink_to(ROOT / "demo")
    snippets = [(kind, code) for skipped, kind, code in SNIPPET.findall((ROOT / page).read_text()) if not skipped]
    assert snippets
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "LATITE_PROGRAM_CACHE": "off"}
    for interpreter, language in [(["bash", "-eo", "pipefail"], "sh"), ([sys.executable], "python")]:
        # The tests download nothing.
        script = "".join(code for kind, code in snippets if kind == language).replace(
            "pretrained=True", "pretrained=False"
        )
        subprocess.run([*interpreter, "-c", script], cwd=tmp_path, env=environment, check=True)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_option_is_documented():
    def help_of(*words):
        return subprocess.check_output([sys.executable, "-m", "latite", *words, "--help"], text=True)

    page = (ROOT / "docs/cli.md").read_text()
    commands = set(re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE)) - {"help"}
    options = {option for command in commands for option in re.findall(r"--[a-z][a-z-]+", help_of(command))}
    assert "--strict" in options
    assert [word for word in [*options, *(f"latite {command}" for command in commands)] if word not in page] == []
