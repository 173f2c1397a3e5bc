"""Runs the shell and Python snippets of the manual, in order, in a folder that holds `demo/` and two small models."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).parents[2]
SNIPPET = re.compile(r"^(<!-- not run: .*-->\n)?```(sh|python)\n((?s:.*?))^```", re.MULTILINE)

# What a page's Python snippets take for granted.
MODEL = """
import torch
from torch import nn
class Model(nn.Embedding):
    def forward(self, ids, mask):
        return super().forward(ids) * mask[..., None]
model = Model(8, 32)
example_inputs = input_ids, attention_mask = torch.ones(2, 3).long(), torch.ones(2, 3)
"""
PAGES = {
    "README.md": "",
    "docs/cli.md": "",
    "docs/executorch.md": MODEL,
    "docs/models.md": MODEL,
    "docs/onnx.md": "",
    "docs/onnxruntime.md": "",
    "docs/python.md": "",
    "docs/report.md": "",
    "docs/targets.md": "",
}
NEGATE = '<ir_version: 9, opset_import: ["": 18]> g (float[4] x) => (float[4] y) { y = Neg(x) }'


@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, tmp_path):
    (tmp_path / "demo").symlink_to(ROOT / "demo")
    shutil.copy(ROOT / "demo/model.pt2", tmp_path)
    onnx.save(onnx.parser.parse_model(NEGATE), tmp_path / "model.onnx")
    snippets = [(kind, code) for skipped, kind, code in SNIPPET.findall((ROOT / page).read_text()) if not skipped]
    assert snippets
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "LATITE_PROGRAM_CACHE": "off"}
    shell, python = ("".join(code for kind, code in snippets if kind == language) for language in ("sh", "python"))
    # The tests download nothing.
    python = PAGES[page] + python.replace("pretrained=True", "pretrained=False")
    for command in [["bash", "-eo", "pipefail", "-c", shell], [sys.executable, "-c", python]]:
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)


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
