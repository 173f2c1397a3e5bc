"""Sizes that stay small through many layers, and sizes that a mask gives."""

import numpy as np
import onnx
import onnx_kit
import pytest
import torch
import torch.nn.functional as F
from harness import Function, Refused, coins
from onnx_kit import Case, Data, parsed
from torch import nn
from torch.export import Dim


def test_repeated_crops(cli):
    def model(x, layers):
        for layer in layers:
            x = layer(x).tanh() + x[..., layer.dilation[0] :]
        for _ in range(12):
            x = x[..., 1:-2].diff() / 2
        return x

    layers = nn.ModuleList(nn.Conv1d(2, 2, 2, dilation=2 ** (depth % 5)) for depth in range(12))
    runs = [{"x": torch.randn(1, 2, length)} for length in (300, 231)]
    cli.check(Function(model, layers=layers), *runs, dynamic={"x": {2: Dim.AUTO}})


CONVOLVE, CROP = "c# = Conv(x#, w) t# = Tanh(c#)", "s# = Slice(x#, two, end, two)"
# As a U-Net cuts the middle out of a skip connection, by sizes that the graph computes.
CENTRED = """
    p# = MaxPool<kernel_shape = [2], strides = [2]>(x#) c# = Conv(p#, w) u# = ConvTranspose<strides = [2]>(c#, w)
    wide# = Shape<start = 2>(x#) slim# = Shape<start = 2>(u#) gap# = Sub(wide#, slim#) from# = Div(gap#, two)
    to# = Add(from#, slim#) s# = Slice(x#, from#, to#, two) t# = Tanh(u#) x@ = Add(s#, t#)"""
# A layer from `x#` to `x@`, and the lengths to run.
LAYERS = {
    "residuals": (f"{CONVOLVE} {CROP} x@ = Add(t#, s#)", [49, 80]),
    "crop_first": (f"{CROP} {CONVOLVE} x@ = Add(s#, t#)", [49, 80]),
    "down_to_nothing": ("x@ = Slice(x#, one, back, two)", [100, 43, 42, 5]),
    "strided": ("s# = Slice(x#, one, back, two, two) x@ = ConvTranspose<strides = [2]>(s#, w)", [100, 131]),
    "centred": (CENTRED, [120, 131]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_repeated_crops_of_an_unbounded_length_in_onnx(name):
    (layer, lengths), depth = LAYERS[name], 14
    body = " ".join(layer.replace("#", str(at)).replace("@", str(at + 1)) for at in range(depth))
    weights = {name: np.array([value]) for name, value in {"two": 2, "one": 1, "back": -2, "end": 2**63 - 1}.items()}
    model = parsed(
        f"g (float[1,2,n] x0) => (float[1,2,m] x{depth}) {{ {body} }}", w=Data().normal(2, 2, 3) / 5, **weights
    )
    onnx_kit.check({name: Case(model, [{"x0": Data(n).normal(1, 2, n)} for n in lengths])}, "--strict")


def test_a_size_of_too_many_terms_is_refused_at_its_node(cli):
    inputs, names = ", ".join(f"float[n{at}] x{at}" for at in range(300)), ", ".join(f"x{at}" for at in range(300))
    onnx.save(parsed(f"g ({inputs}) => (float[m] y) {{ y = Concat<axis = 0>({names}) }}"), cli.folder / "m.onnx")
    with pytest.raises(Refused, match="node `y`.*over 256 terms.*--dim"):
        cli.report(cli.folder / "m.onnx")


def test_a_mask_gives_one_size_to_all_that_it_picks(cli, decompose):
    def model(x, y, mask):
        pairs = torch.stack([x[mask], y[mask], y.masked_select(mask)], 1)
        rows, positive = mask[:, 0], y > 0
        return pairs, F.cosine_similarity(x[rows], y[rows]), x[mask] @ y[mask], (x[positive] * y[positive]).exp()

    masks = [coins(4, 5), torch.zeros(4, 5, dtype=torch.bool)]
    runs = [{"x": torch.randn(4, 5), "y": torch.randn(4, 5), "mask": mask} for mask in masks]
    assert len(cli.report(cli.check(model, *runs, decompose=decompose))["sizes_from_data"]) == 3


def test_what_a_mask_picks_is_changed_or_summed_on_the_gpu(cli, decompose):
    def model(x, weights):
        y, large, rows = x.clone(), x > 0.3, x[:, 0] < 0
        y[large] = y[large].sqrt() + x[large]
        y[~large] *= 2
        y[rows] = x[rows] * weights
        return y, x[large].log().sum(), x[large].mean(), x[rows].sum(0), x[rows].mean(), x[x > 99].mean()

    cli.check(
        Function(model, weights=torch.randn(9)), *({"x": torch.randn(6, 9)} for _ in range(2)), decompose=decompose
    )


def test_the_places_of_a_mask_index_a_larger_tensor(cli):
    def model(x, table):
        (at,), y = torch.where(x[:, 0] > 0), table.clone()
        y[at] = x[at] * 2
        return y

    runs = [{"x": torch.rand(rows, 4) + 1, "table": torch.randn(6, 4)} for rows in (3, 1, 6)]
    cli.check(model, *runs, dynamic={"x": {0: Dim.AUTO}})


def test_an_lstm_state_that_the_archive_misstates(cli, monkeypatch):
    def with_extra_axis(*arguments, **named):
        sequence, states = torch._decomp.decompositions.one_layer_lstm(*arguments, **named)
        return sequence, tuple(state[None] for state in states)

    def model(x, lstm):
        y, (h, c) = lstm(x)
        return y, h[-1].tanh(), torch.cat([c[0], c[1]], -1)

    module, inputs = Function(model, lstm=nn.LSTM(3, 4, bidirectional=True)), {"x": torch.randn(5, 2, 3)}
    # As PyTorch 2.11 traces it.
    monkeypatch.setattr(torch._decomp.decompositions, "select_one_layer_lstm_function", lambda *_: with_extra_axis)
    exported = cli.export(module, inputs)
    traced = next(node for node in torch.export.load(exported).graph.nodes if "lstm.input" in str(node.target))
    assert traced.meta["val"][1].dim() == 4
    cli.compare(module, cli.lower(exported), inputs)
