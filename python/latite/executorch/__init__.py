"""latite as a delegate of ExecuTorch. Importing this also registers the backend with `executorch.runtime`."""

# The version is checked before anything else of ExecuTorch is imported.
# ruff: noqa: E402

import warnings

VERSIONS = ("1.6",)
"""The releases of ExecuTorch that this works with."""

try:
    from executorch.version import __version__ as _installed
except ImportError as error:
    raise ImportError(
        f"latite.executorch needs ExecuTorch {' or '.join(VERSIONS)}: pip install 'latite[executorch]'"
    ) from error

if ".".join(_installed.split(".")[:2]) not in VERSIONS:
    warnings.warn(f"latite works with ExecuTorch {' or '.join(VERSIONS)}, and this is {_installed}", stacklevel=2)

from . import _runtime
from ._backend import LatiteBackend
from ._claim import Declined
from ._partitioner import LatitePartitioner

__all__ = ["VERSIONS", "Declined", "LatiteBackend", "LatitePartitioner"]

try:
    _runtime.register()
except (ImportError, OSError) as error:
    warnings.warn(f"latite can lower for ExecuTorch, but `executorch.runtime` cannot run it: {error}", stacklevel=2)
