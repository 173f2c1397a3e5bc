"""Times how long the report's page takes to open and to unfold: `python bench/report_page.py path/to/latite`."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import TensorProto, helper
from playwright.sync_api import Browser, sync_playwright

LAYERS, WIDTH, ROUNDS = 100, 50, 5
BUDGET_MS = 2000
# The second frame begins when the first has been painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))))"


def write_model(path: Path, separator: str) -> None:
    """Layers with a residual edge around each, and a sine in every tenth. A separator of `/` makes them modules."""
    nodes = []
    for at in range(LAYERS * WIDTH):
        layer, step = divmod(at, WIDTH)
        op = "Add" if step == WIDTH - 1 else "Sin" if (layer % 10, step) == (1, 1) else ["Tanh", "Cos"][step % 2]
        operands = [f"v{at}", f"v{layer * WIDTH}"] if op == "Add" else [f"v{at}"]
        nodes.append(helper.make_node(op, operands, [f"v{at + 1}"], f"layers.{layer}{separator}{op}_{step}"))
    ends = [[helper.make_tensor_value_info(f"v{at}", TensorProto.FLOAT, [4])] for at in (0, len(nodes))]
    graph = helper.make_graph(nodes, "layers", ends[0], ends[1])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


def time_page(browser: Browser, path: Path) -> tuple[float, float]:
    """In milliseconds: from the start of navigation to the first painted graph, and from Unfold all to the next."""
    page = browser.new_page()
    page.goto(path.as_uri())
    opened = page.evaluate(PAINTED)
    start = page.evaluate(
        "() => { const now = performance.now(); document.getElementById('unfold').click(); return now }"
    )
    unfolded = page.evaluate(PAINTED) - start
    if not page.locator(".node").count():
        sys.exit("the page drew no node")
    page.close()
    return opened, unfolded


def main(latite: str) -> None:
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        model, page = Path(folder, "model.onnx"), Path(folder, "report.html")
        for title, separator in [("in modules", "/"), ("flat", " ")]:
            write_model(model, separator)
            command = [latite, "report", str(model), "--keep-on-cpu", "Sin", "--html", str(page)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            rounds = [time_page(browser, page) for _ in range(ROUNDS)]
            opened, unfolded = map(statistics.median, zip(*rounds, strict=True))
            print(f"{LAYERS * WIDTH} nodes, {title}: opens in {opened:.0f} ms, unfolds in {unfolded:.0f} ms")
            slowest = max(slowest, opened)
    if slowest > BUDGET_MS:
        sys.exit(f"the page must open within {BUDGET_MS} ms")


if __name__ == "__main__":
    main(sys.argv[1])
