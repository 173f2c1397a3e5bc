"""Registers the C++ backend with the runtime in ExecuTorch's wheel.

That runtime has a C++ interface and no stable ABI, so the backend is compiled against the installed headers, once.
"""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import executorch.version

from .. import _cache, _native

SOURCE, HEADER = (Path(__file__).parent / name for name in ("latite_backend.cpp", "latite.h"))


def register() -> None:
    # This loads the library that holds the table of backends.
    import executorch.runtime  # noqa: F401

    ctypes.CDLL(str(_library()))


def _library() -> Path:
    root = Path(executorch.version.__file__).parent
    runtime = next(root.glob("lib/libexecutorch.*"), None)
    if runtime is None:
        raise OSError("this ExecuTorch wheel has no shared runtime for a backend to register with")
    folders = [SOURCE.parent, root / "include", root / "include/executorch/runtime/core/portable_type/c10"]
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-O2", "-shared", "-fPIC"]
    command += ["-DC10_USING_CUSTOM_GENERATED_MACROS", *(f"-I{folder}" for folder in folders)]
    command += [str(SOURCE), str(runtime), _native.__file__]
    recipe = repr((command, executorch.version.__version__, SOURCE.read_bytes(), HEADER.read_bytes()))
    library = _cache.home() / "executorch" / f"{hashlib.sha256(recipe.encode()).hexdigest()[:32]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, library.name)
            try:
                subprocess.run([*command, "-o", built], check=True, capture_output=True, text=True)
            except FileNotFoundError as error:
                raise OSError(f"there is no `{command[0]}`; install a C++17 compiler, or name one in CXX") from error
            except subprocess.CalledProcessError as error:
                raise OSError(f"`{command[0]}` could not compile {SOURCE}:\n{error.stderr}") from error
            built.replace(library)
    return library
