"""Drives the HTML report in headless Chromium, and has Graphviz read the DOT one."""

import os
import shutil
import subprocess
from xml.etree import ElementTree

import onnx
import pytest
from onnx import TensorProto, helper
from playwright.sync_api import expect, sync_playwright

HOSTILE_NAMES = ["<script>", "</script><img src=x onerror=f()>", '"\\N&lt;<!--']


def write_report(folder, steps):
    """Reports on a chain of (name, op), in which Sin is kept on the CPU."""
    nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"], name) for i, (name, op) in enumerate(steps)]
    ends = [[helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [4])] for i in (0, len(steps))]
    model = helper.make_model(helper.make_graph(nodes, "chain", *ends), opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, folder / "model.onnx")
    forms = ["--html", "report.html", "--dot", "report.dot"]
    command = [os.path.abspath(os.environ["LATITE"]), "report", "model.onnx", "--keep-on-cpu", "Sin", *forms]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "report.html"


def layers(count, width):
    """Layers of `width` nodes. The middle node of every tenth layer is on the CPU."""

    def op(layer, i):
        return "Sin" if layer % 10 == 1 and i == width // 2 else ["Tanh", "Cos"][i % 2]

    return [(f"/layers.{layer}/mlp/{op(layer, i)}_{i}", op(layer, i)) for layer in range(count) for i in range(width)]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on PATH or in $CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails the test if the page has an error, opens a dialog or asks for a second file."""
    page = browser.new_page()
    faults, requests = [], []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", requests.append)
    yield page
    page.close()
    assert (faults, len(requests)) == ([], 1)


def test_a_click_gives_a_nodes_reason_and_colours_follow_partitions(page, tmp_path):
    page.goto(write_report(tmp_path, [("before", "Tanh"), ("wave", "Sin"), ("after", "Cos")]).as_uri())
    expect(page.locator("#headline")).to_contain_text("2 Vulkan partitions, 1 CPU node")
    expect(page.locator(".blocker")).to_contain_text("takes 2 partitions to 1")
    nodes = {name: page.locator(".node", has_text=name) for name in ("before", "wave", "after")}
    assert len({node.locator("rect").get_attribute("fill") for node in nodes.values()}) == 3
    expect(page.locator("path.crossing")).to_have_count(2)

    nodes["after"].click()
    expect(page.locator("#details")).to_contain_text("Vulkan 2")
    expect(page.locator("#details")).not_to_contain_text("reason")
    nodes["wave"].click()
    expect(page.locator("#details")).to_contain_text("kept on the CPU by --keep-on-cpu Sin")


def test_modules_fold_and_unfold(page, tmp_path):
    page.goto(write_report(tmp_path, layers(3, 4)).as_uri())
    page.get_by_role("button", name="Fold all", exact=True).click()
    expect(page.locator(".node")).to_have_count(2)
    page.locator(".folded", has_text="12 nodes").click()
    expect(page.locator(".folded")).to_have_count(3)
    page.locator(".folded", has_text="1.mlp").click()
    expect(page.locator(".node")).to_have_count(6)
    page.locator(".open", has_text="1.mlp").click(position={"x": 20, "y": 10})
    expect(page.locator(".node")).to_have_count(2)


@pytest.mark.parametrize("in_modules", [True, False])
def test_5000_nodes_start_folded_and_can_be_searched(page, tmp_path, in_modules):
    steps = [(name if in_modules else name.replace("/", " "), op) for name, op in layers(100, 50)]
    page.goto(write_report(tmp_path, steps).as_uri())
    assert page.locator("#graph g").count() < 400

    page.get_by_label("Search").fill("layers.91 sin")
    expect(page.locator("#matches")).to_contain_text("1 found")
    page.get_by_label("Search").press("Enter")
    expect(page.locator("#details h2")).to_have_text(steps[91 * 50 + 25][0])
    expect(page.locator(".selected")).to_be_in_viewport()

    page.get_by_role("button", name="Unfold all").click()
    page.locator("#view").evaluate("view => view.scrollTo(0, view.scrollHeight)")
    page.locator(".node", has_text=steps[-1][0]).click()
    expect(page.locator("#details h2")).to_have_text(steps[-1][0])
    assert page.locator("#graph g").count() < 400


def test_names_are_shown_as_text(page, tmp_path):
    page.goto(write_report(tmp_path, [(name, "Sin") for name in HOSTILE_NAMES]).as_uri())
    page.get_by_role("button", name="Unfold all").click()
    for name in HOSTILE_NAMES:
        page.locator(".node").filter(has=page.get_by_text(name, exact=True)).click()
        expect(page.locator("#details h2")).to_have_text(name)
    expect(page.locator("script")).to_have_count(2)
    expect(page.locator("img")).to_have_count(0)


def test_graphviz_draws_every_name_as_it_is(tmp_path):
    write_report(tmp_path, [("first", "Cos"), *((name, "Sin") for name in HOSTILE_NAMES)])
    drawn = subprocess.run(["dot", "-Tsvg", tmp_path / "report.dot"], check=True, capture_output=True)
    texts = {element.text for element in ElementTree.fromstring(drawn.stdout).iter()}
    assert {*HOSTILE_NAMES, "first", "CPU", "Vulkan partition 1"} <= texts
