"""A sample of PyTorch's own operator tests."""

import subprocess
import sys
from pathlib import Path


def test_sampled_op_tests_pass_or_fail_as_listed():
    # In a process of its own, since importing OpInfo changes PyTorch's global settings.
    done = subprocess.run([sys.executable, Path(__file__).with_name("torch_conformance.py")], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
