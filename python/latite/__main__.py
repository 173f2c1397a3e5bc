"""The `latite` command."""

import signal
import sys
from pathlib import Path
from typing import Any

from . import _export, _native
from .errors import LatiteError


class Exporter:
    """What `latite export` and `latite chat NAME` ask of Python."""

    cache_path = staticmethod(_export.cache_path)

    @staticmethod
    def trace(model: str, folder: Path, *how: Any) -> _export.Traced:
        # An interrupt must return to the command, which removes the folder.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return _export.trace(model, folder, _export.Tracing(*how))
        except KeyboardInterrupt:
            raise LatiteError("interrupted") from None
        finally:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


def main() -> int:
    # Python's own handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["latite", *sys.argv[1:]], Exporter)


if __name__ == "__main__":
    sys.exit(main())
