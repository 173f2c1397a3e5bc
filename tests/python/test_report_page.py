"""Drives the HTML report in headless Chromium, and has Graphviz read the DOT one."""

import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import torch
from playwright.sync_api import expect, sync_playwright
from report_kit import RANGE, save_chain, save_onnx, write_page, write_trace
from torch import nn

HOSTILE_NAMES = ["<script>", "</script><img src=x onerror=f()>", '"\\N&lt;<!--']


def write_report(folder, steps):
    """Reports on a chain of (name, op), in which Sin is kept on the CPU."""
    return write_page(save_chain(folder, steps), folder, "--keep-on-cpu", "Sin")


def layers(count, width):
    """Layers of `width` nodes. The middle node of every tenth layer is on the CPU."""

    def op(layer, i):
        return "Sin" if layer % 10 == 1 and i == width // 2 else ["Tanh", "Cos"][i % 2]

    return [(f"/layers.{layer}/mlp/{op(layer, i)}_{i}", op(layer, i)) for layer in range(count) for i in range(width)]


@pytest.fixture(scope="module")
def tab():
    """One for all tests, since opening it takes longer than most of them."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on PATH or in $CHROMIUM"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"]).new_page()
        faults, requests = [], []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", requests.append)
        yield page, faults, requests


@pytest.fixture
def page(tab):
    """Fails the test if the page has an error, opens a dialog or asks for a second file."""
    page, faults, requests = tab
    page.set_viewport_size({"width": 1280, "height": 720})
    faults.clear()
    requests.clear()
    yield page
    page.goto("about:blank")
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


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.q_proj, self.k_proj = nn.Linear(32, 32, bias=False), nn.Linear(32, 8, bias=False)

    def forward(self, x, cache):
        return self.q_proj(x).tanh() + cache.keys.add_(self.k_proj(x)).sum()


class Decoder(nn.Module):
    """Its caches are modules of their own, and are all set up before the first layer, as in transformers."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(24))
        self.caches = nn.ModuleList(nn.Module() for _ in self.layers)
        for cache in self.caches:
            cache.keys = nn.Buffer(torch.zeros(1, 8))

    def forward(self, x):
        for cache in self.caches:
            cache.keys.mul_(x[0, 0])
        for layer, cache in zip(self.layers, self.caches, strict=True):
            x = layer(x, cache)
        return x


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """Quantized, and with a trace in which layer 5 is slow."""
    folder = tmp_path_factory.mktemp("decoder")
    torch.manual_seed(0)
    with torch.no_grad():
        torch.export.save(torch.export.export(Decoder(), (torch.ones(1, 32),)), folder / "model.pt2")
    trace = write_trace(folder / "trace.json", ("matmul", 100, ["linear"]), ("matmul", 900, ["linear_10"]))
    return write_page(folder / "model.pt2", folder, "--quantize", "q4", "--profile", trace)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """12 CPU nodes, each in a module of four nodes."""
    return write_report(tmp_path_factory.mktemp("chain"), layers(120, 4))


IN_DOUBLES = "wide = Cast <to = 11> (total) sine = Sin (wide) limit = Cast <to = 7> (sine)"


@pytest.fixture(scope="module")
def ranged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranged")
    return write_page(save_onnx(folder, RANGE.replace("limit = Cast <to = 7> (total)", IN_DOUBLES)), folder)


class User:
    """Works the page with a pointer, or with keys alone."""

    def __init__(self, page, has_pointer):
        self.page, self.has_pointer = page, has_pointer
        self.heading, self.matches = page.locator("#details h2"), page.locator("#matches")

    def tab_to(self, target):
        expect(target).to_have_count(1)
        is_after = "it => document.activeElement.compareDocumentPosition(it) & Node.DOCUMENT_POSITION_FOLLOWING"
        key = "Tab" if target.evaluate(is_after) else "Shift+Tab"
        element = target.element_handle()
        for _ in range(100):
            if element.evaluate("it => it === document.activeElement"):
                return
            self.page.keyboard.press(key)
        pytest.fail(f"Tab does not reach {target}")

    def press(self, target):
        if self.has_pointer:
            return target.click()
        self.tab_to(target)
        self.page.keyboard.press("Enter")

    def button(self, name):
        self.press(self.page.get_by_role("button", name=name, exact=True))

    def find(self, query):
        box = self.page.get_by_label("Search")
        box.click() if self.has_pointer else self.tab_to(box)
        self.page.keyboard.press("ControlOrMeta+A")
        self.page.keyboard.insert_text(query)
        self.page.keyboard.press("Enter")

    def detail(self, label):
        return self.page.locator(f'#details dd[data-label="{label}"]')

    def sees_selected(self, text):
        expect(self.page.locator(".selected")).to_contain_text(text)
        expect(self.page.locator(".selected")).to_be_in_viewport(ratio=0.95)


@pytest.fixture(params=[375, 640, 1280])
def sized(page, request):
    page.set_viewport_size({"width": request.param, "height": 720})
    return page


@pytest.fixture(params=["pointer", "keyboard"])
def user(sized, request):
    return User(sized, request.param == "pointer")


def test_a_merged_layer_is_found_with_its_shape_and_links_lead_to_its_neighbours(user, decoder):
    user.page.goto(decoder.as_uri())
    user.find("layers.5.k_proj")
    user.sees_selected("linear_11")
    expect(user.detail("gives")).to_have_text("f32[1, 8]")
    expect(user.page.locator("path.marked")).to_have_count(2)
    user.press(user.detail("merged into").get_by_role("link"))
    user.sees_selected("linear_10")
    expect(user.detail("gives")).to_have_text("f32[1, 32]")
    user.press(user.detail("consumers").get_by_role("link"))
    user.sees_selected("tanh_5")
    user.press(user.detail("producers").get_by_role("link"))
    expect(user.heading).to_have_text("linear_10")
    expect(user.heading).to_be_in_viewport()


def test_folding_and_zooming_keep_the_selection_in_sight(user, decoder):
    user.page.goto(decoder.as_uri())
    user.find("layers.17.k_proj")
    for name in ["Unfold all", *["Zoom in"] * 3, *["Zoom out"] * 6]:
        user.button(name)
        user.sees_selected("linear_35")
    user.button("Fold all")
    user.sees_selected("layers")
    user.button("Unfold all")
    user.sees_selected("linear_35")


def test_a_blockers_card_leads_to_all_its_nodes(user, chain):
    page = user.page
    page.goto(chain.as_uri())
    user.press(page.locator(".blocker").get_by_role("button", name="and 4 more"))
    user.press(page.locator(".blocker").get_by_role("link", name="/layers.111/mlp/Sin_2"))
    user.sees_selected("/layers.111/mlp/Sin_2")
    user.press(page.locator(".blocker dt").first if user.has_pointer else page.locator(".blocker h2 a"))
    user.sees_selected("/layers.1/mlp/Sin_2")
    expect(user.matches).to_have_text("1 of 12")
    user.button("Next match")
    user.sees_selected("/layers.11/mlp/Sin_2")


def test_search_knows_where_nodes_run(user, chain):
    user.page.goto(chain.as_uri())
    for query, count, place in [("cpu", 12, "CPU"), ("vulkan 2", 39, "Vulkan 2"), ("Vulkan 1 cos", 3, "Vulkan 1")]:
        user.find(query)
        expect(user.matches).to_have_text(f"1 of {count}")
        expect(user.detail("runs on")).to_have_text(place)


def test_a_size_from_data_is_explained_and_can_be_followed(user, ranged):
    user.page.goto(ranged.as_uri())
    expect(user.detail("remedy").locator("code")).to_have_text(["--max-partitions 2"])
    expect(user.page.locator("aside")).not_to_contain_text("`")
    user.find("steps")
    expect(user.detail("gives")).to_have_text("i64[max(0, data.0)]")
    user.press(user.detail("consumers").get_by_role("link", name="column"))
    expect(user.detail("where")).to_contain_text("data.0 is a size that steps finds from its data")
    user.press(user.detail("where").get_by_role("link"))
    user.sees_selected("steps")


def test_quantized_layers_are_ranked_and_linked(user, decoder):
    user.page.goto(decoder.as_uri())
    section = user.page.locator("#quantized")
    expect(section.get_by_role("heading")).to_contain_text("Quantized layers")
    user.press(section.get_by_role("button", name="and 40 more"))
    errors = [float(text[:-1]) for text in section.locator("td:last-child").all_inner_texts()]
    assert len(errors) == 48 and errors == sorted(errors, reverse=True) and errors[0] > errors[-1]
    link = section.get_by_role("link").nth(9)
    user.press(link)
    expect(user.detail("module")).to_have_text(link.inner_text())
    user.sees_selected("aten.linear")


def test_a_trace_colours_the_graph_by_time(user, decoder):
    page = user.page
    page.goto(decoder.as_uri())
    expect(page.locator("#profile h2")).to_contain_text("1.00 ms")
    user.press(page.locator("#profile").get_by_role("link", name="linear_10"))
    user.sees_selected("72%")
    expect(user.detail("measured")).to_contain_text("900.0 µs in matmul")
    rectangles = [page.locator(".node", has_text=name).locator("rect") for name in ("linear_10", "linear_11", "tanh_5")]

    def brightness():
        fills = [it.evaluate("it => getComputedStyle(it).fill") for it in rectangles]
        return [sum(map(int, re.findall(r"\d+", fill))) for fill in fills]

    slow, quick, untimed = brightness()
    assert slow < quick < untimed
    user.button("Colour by time")
    assert len(set(brightness())) == 1


def test_a_model_with_a_cache_opens_on_the_model(sized, decoder):
    sized.goto(decoder.as_uri())
    expect(sized.get_by_role("button", name="x, input")).to_be_in_viewport(ratio=0.95)
    expect(sized.get_by_role("button", name=re.compile(r"^layers\.0, "))).to_be_in_viewport(ratio=0.5)
    expect(sized.locator(".open, .folded").filter(has_text="caches")).to_have_count(0)


def test_clicking_an_edge_or_a_modules_background_moves_nothing(sized, decoder):
    sized.goto(decoder.as_uri())
    User(sized, True).find("tanh_5")
    above, below = (sized.locator(".node", has_text=name) for name in ("linear_10", "tanh_5"))
    before = below.bounding_box()
    on_edge = """path => {
        const { x, y } = path.getPointAtLength(10).matrixTransform(path.getScreenCTM());
        return [x, y];
    }"""
    sized.mouse.click(before["x"] - 5, before["y"] + 20)
    sized.mouse.click(*sized.locator("path.marked").first.evaluate(on_edge))
    expect(above).to_have_class(re.compile("selected"))
    assert below.bounding_box() == pytest.approx(before, abs=1.5)


def test_keys_walk_the_graph_and_leave_it(sized, chain):
    user, view, cursor = User(sized, False), sized.locator("#view"), sized.locator(".cursor")
    sized.goto(chain.as_uri())
    user.tab_to(view)
    for key, text in [
        ("ArrowUp", "/layers.1/mlp/Cos_1"),
        ("ArrowRight", "/layers.1/mlp/Sin_2"),
        ("ArrowDown", "/layers.1/mlp/Cos_3"),
        ("ArrowDown", "▸ layers.2.mlp"),
        ("Space", "▾ layers.2.mlp"),
        ("ArrowDown", "/layers.2/mlp/Tanh_0"),
        ("+", "/layers.2/mlp/Tanh_0"),
        ("Escape", "/layers.2/mlp/Tanh_0"),
        ("Escape", "▾ layers.2.mlp"),
        ("Enter", "▸ layers.2.mlp"),
        ("End", "v480"),
        ("ArrowLeft", "▸ layers.119.mlp"),
        ("Home", "v0"),
    ]:
        sized.keyboard.press(key)
        expect(cursor).to_contain_text(text)
        expect(cursor).to_be_in_viewport()
        expect(view).to_be_focused()
    sized.keyboard.press("Tab")
    expect(user.detail("consumers").get_by_role("link")).to_be_focused()
    user.tab_to(view)
    sized.keyboard.press("/")
    expect(sized.get_by_label("Search")).to_be_focused()


def test_text_and_controls_keep_their_room(sized, ranged):
    sized.goto(ranged.as_uri())
    user = User(sized, True)
    user.find("cpu")
    for part in [sized.get_by_label("Search"), user.detail("reason"), user.detail("remedy")]:
        assert part.bounding_box()["width"] >= 180
    assert sized.locator("#view").bounding_box()["height"] >= 280
    for part in ["html", "nav", "aside"]:
        assert sized.locator(part).evaluate("it => it.scrollWidth <= it.clientWidth"), part
