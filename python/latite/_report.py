import json
from html import escape
from typing import Any

from . import _native


class Report:
    """How a model partitions. It prints as `latite report` does, and draws its graph in a notebook."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native
        self.data: dict[str, Any] = json.loads(native.json())
        """All that `latite report --json` gives."""
        self.vulkan_partitions: int = self.data["vulkan_partitions"]
        self.dispatches: int = self.data["dispatches"]
        self.cpu_nodes: list[dict[str, Any]] = self.data["cpu_nodes"]
        self.unsupported_nodes: list[dict[str, Any]] = self.data["unsupported_nodes"]

    def html(self) -> str:
        """One self-contained page."""
        return self._native.html()

    def dot(self) -> str:
        """The graph, for Graphviz."""
        return self._native.dot()

    def __repr__(self) -> str:
        return self._native.summary().rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        style = "width: 100%; height: 640px; border: 1px solid #ccc"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html())}"></iframe>'
