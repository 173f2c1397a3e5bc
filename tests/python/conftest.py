"""Fixtures for the tests that drive the `latite` command."""

import logging
import zlib
from pathlib import Path

import pytest
import torch
from harness import Latite

# pytest gives a handler to each logger that does not propagate, and with one here PyTorch prints every graph it traces.
logging.getLogger("torch.__trace").propagate = True


@pytest.fixture
def cli(tmp_path: Path, request: pytest.FixtureRequest) -> Latite:
    """Also seeds PyTorch by the test's name, so that its data does not depend on which other tests run."""
    torch.manual_seed(zlib.crc32(request.node.name.encode()))
    return Latite(tmp_path)


@pytest.fixture(params=[False, True], ids=["raw", "decomposed"])
def decompose(request: pytest.FixtureRequest) -> bool:
    return request.param
