"""`scripts/setup.sh` on a fresh machine: an empty cache folder, and stand-ins for the tools that reach the network."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[2] / "scripts/setup.sh"
# Logs its own path and arguments, and makes the files that the script looks for.
CLIENT = """#!/bin/sh
echo "$0 $*" >>"$LOG"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/lib" "$2/conda-meta" "$2/share/vulkan/explicit_layer.d"
cd "$2"
touch conda-meta/history lib/libshaderc.so lib/libvulkan.so.1 lib/libvulkan_lvp.so lib/libVkLayer_khronos_validation.so
echo '"libVkLayer_khronos_validation.so"' >share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json
"""
CURL = """#!/bin/sh
echo "$0" >>"$LOG"
while [ "$1" != -o ]; do shift; done
cp "$DOWNLOAD" "$2"
"""


class Machine:
    def __init__(self, home: Path) -> None:
        self.home, self.tools, self.private = home, home / "tools", home / ".cache/latite/bin/micromamba"
        self.install(self.tools / "curl", CURL)
        for tool in ["chmod", "cp", "ln", "mkdir", "mv", "sed", "touch", "uname"]:
            (self.tools / tool).symlink_to(shutil.which(tool))

    def install(self, path: Path, script: str = CLIENT) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script)
        path.chmod(0o755)

    def need_vulkan(self) -> tuple[subprocess.CompletedProcess, list[str]]:
        """Gives the outcome, and a line for each call of a stand-in."""
        log = self.home / "log"
        log.write_text("")
        settings = {"HOME": self.home, "PATH": self.tools, "LOG": log, "DOWNLOAD": self.home / "download"}
        script = '. "$0"; need_vulkan; echo "$SHADERC_LIB_DIR"'
        command = [shutil.which("bash"), "-euo", "pipefail", "-c", script, SETUP]
        return subprocess.run(command, env=settings, capture_output=True, text=True), log.read_text().splitlines()

    def assert_sets_up(self, client: Path, before: int = 0) -> None:
        done, calls = self.need_vulkan()
        assert (done.returncode, done.stdout) == (0, f"{self.home}/.cache/latite/vulkan/lib\n"), done.stderr
        assert len(calls) == before + 1 and calls[-1].startswith(f"{client} create ")
        assert "--override-channels --channel conda-forge" in calls[-1]
        again, calls = self.need_vulkan()
        assert (again.returncode, calls) == (0, [])


@pytest.fixture
def machine(tmp_path: Path) -> Machine:
    return Machine(tmp_path / "a home")


@pytest.mark.parametrize("has_private_copy", [False, True])
@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_any_one_client_is_enough(machine, name, has_private_copy):
    machine.install(machine.tools / name)
    if has_private_copy:
        machine.install(machine.private)
    machine.assert_sets_up(machine.tools / name)


def test_the_private_copy_needs_no_download(machine):
    machine.install(machine.private)
    machine.assert_sets_up(machine.private)


def test_with_no_client_one_is_downloaded_or_the_user_is_told(machine):
    failed, _ = machine.need_vulkan()
    assert failed.returncode == 1 and "put micromamba, mamba or conda on PATH" in failed.stderr
    assert not machine.private.exists()
    (machine.home / "download").write_text(CLIENT)
    machine.assert_sets_up(machine.private, before=1)
