"""What ONNX's node tests leave out: dynamic sizes, older opsets, and mistakes that other runtimes have shipped."""

import itertools
from dataclasses import replace

import numpy as np
from onnx_kit import Case, Data, check, node, parsed, run_together, weight

I64 = np.iinfo("i8")


def test_int64_arithmetic_keeps_all_its_bits():
    a = np.array([2**53 + 1, -(2**62) - 3, 2**32 - 1, -7, 2**31, I64.max, 3_000_000_007])
    b = np.array([3, 2**33 + 5, 1, 2, -(2**31) - 1, -10, 2_999_999_999])
    ops = ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less", "Equal"]
    check({op: node(op, a, b) for op in ops}, "--strict")


def test_negative_indices_count_from_the_end():
    data = Data()
    x, places = data.normals((5, 7), (6, 9)), np.array([[-1, 0, -5], [2, -2, 4]])
    check(
        {
            "rows": node("Gather", x, places),
            "columns": node("Gather", x, places.astype("i4"), axis=-1),
            "literal": node("Gather", x, weight(-2), axis=1),
            "elements": node("GatherElements", x, places, axis=1),
            "tuples": node("GatherND", x, places.T.copy()),
            "scatter": node("ScatterElements", x, places, data.normal(2, 3), axis=1, reduction="add"),
            "one hot": node("OneHot", places, weight(6), weight([0.5, 2.0])),
        },
        "--strict",
    )


def test_slices_clamp_in_both_directions():
    x = Data().normals((11, 2), (3, 2), (1, 2))
    bounds = [
        (-1, I64.min, -1),
        (8, 1, -3),
        (100, -100, -2),
        (2, 9, -1),
        (-4, I64.max, 1),
        (1, -1, 2),
        (-1, I64.max, 1),
    ]
    cases = {f"fixed {at}": node("Slice", x, *(weight([n]) for n in (at[0], at[1], 0, at[2]))) for at in bounds}
    starts, ends, steps = ([np.array([n]) for n in run] for run in [(9, -3, 0), (-9, 50, 1), (-2, 1, 3)])
    cases["at run time"] = node("Slice", x, starts, ends, weight([0]), steps)
    cases["attributes"] = node("Slice", x, starts=[1], ends=[1000], axes=[0], opset=9)
    check(cases, "--strict")


def test_pooling_at_any_size():
    x = [abs(image) + 1 for image in Data().normals((1, 3, 8, 5), (2, 3, 7, 6), (1, 3, 4, 9))]
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    cases = {
        f"average {counted} {pads}": node("AveragePool", x, ceil_mode=1, count_include_pad=counted, pads=pads, **window)
        for counted in (0, 1)
        for pads in ([0, 0, 0, 0], [1, 1, 1, 1], [2, 0, 1, 1])
    }
    cases |= {mode: node("AveragePool", x, auto_pad=mode, **window) for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")}
    cases |= {
        f"max {order}": node("MaxPool", x, outputs=2, ceil_mode=1, pads=[1, 1, 1, 1], storage_order=order, **window)
        for order in (0, 1)
    }
    check(cases | {"lp": node("LpPool", x, p=3, **window), "global": node("GlobalAveragePool", x)}, "--strict")


def test_convolution_at_any_size():
    data = Data()
    x, bias = data.normals((1, 4, 8, 5), (2, 4, 7, 6)), weight(data.normal(6))
    forward, backward = weight(data.normal(6, 2, 3, 2)), weight(data.normal(4, 3, 3, 2))
    cases = {
        "same": node("Conv", x, forward, bias, group=2, strides=[2, 3], auto_pad="SAME_LOWER"),
        "dilated": node("Conv", x, forward, group=2, dilations=[2, 1], pads=[1, 0, 2, 1]),
        "transposed": node("ConvTranspose", x, backward, bias, group=2, strides=[2, 3], output_padding=[1, 2]),
        "cropped": node("ConvTranspose", x, backward, group=2, dilations=[2, 2], pads=[1, 2, 3, 0]),
        "transposed same": node("ConvTranspose", x, backward, group=2, strides=[2, 2], auto_pad="SAME_UPPER"),
    }
    check(cases, "--strict")


def test_resizing_at_any_size():
    x = Data().normals((1, 2, 7, 10), (1, 2, 12, 6))
    places = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"]
    cases = {
        f"{mode} {place}": node(
            "Resize", x, None, weight([1, 1, 2.5, 0.75]), mode=mode, coordinate_transformation_mode=place
        )
        for mode, place in itertools.product(["nearest", "linear", "cubic"], places)
    }
    sizes = weight([1, 2, 5, 4])
    cases |= {mode: node("Resize", x, None, None, sizes, nearest_mode=mode) for mode in ("floor", "ceil")}
    cases |= {
        f"smooth {mode}": node("Resize", x, None, None, sizes, mode=mode, antialias=1) for mode in ("linear", "cubic")
    }
    cases["repeated"] = node("Resize", x, None, weight([1.0, 1, 2, 3]))
    cases["tenths"] = node("Resize", x, None, weight([1, 1, 0.7, 1.3]), mode="linear")
    cases["opset 10"] = node("Resize", x, weight([1, 1, 0.75, 1.5]), opset=10)
    cases["opset 7"] = node("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear", opset=7)
    check(cases, "--strict")


def test_recurrent_layers_with_lengths():
    data = Data()
    x, lengths = data.normals((5, 3, 4), (7, 3, 4)), [np.array([5, 1, 3], "i4"), np.array([2, 7, 6], "i4")]

    def layer(op, gates, x=x, lengths=lengths, more=(), **attributes):
        weights = [weight(data.normal(2, gates * 3, n) / 2) for n in (4, 3)] + [weight(data.normal(2, gates * 6))]
        operands = [x, *weights, lengths, data.normal(2, 3, 3), *more]
        return node(op, *operands, outputs=2 + (op == "LSTM"), direction="bidirectional", hidden_size=3, **attributes)

    fixed = {"x": x[0], "lengths": lengths[0]}
    cases = {
        "lstm": layer("LSTM", 4, more=[data.normal(2, 3, 3)]),
        "gru": layer("GRU", 3, linear_before_reset=1),
        "relu": layer("RNN", 1, activations=["Relu", "Tanh"]),
        "gru resets first": layer("GRU", 3, **fixed),
        "peepholes": layer("LSTM", 4, more=[None, weight(data.normal(2, 9))], clip=0.8, **fixed),
        "activations": layer("GRU", 3, activations=["Sigmoid", "Softsign"] * 2, **fixed),
    }
    check(cases, "--strict")


def test_older_opsets():
    data = Data()
    x = data.normals((2, 3, 4), (5, 3, 4))
    cases = {
        "softmax flattens": node("Softmax", x, axis=1, opset=11),
        "clip": node("Clip", x, min=-0.5, opset=10),
        "pad": node("Pad", x, pads=[0, 1, 2, 0, -1, 1], value=3.0, opset=10),
        "split": node("Split", x, outputs=2, split=[1, 3], axis=2, opset=11),
        "unsqueeze": node("Unsqueeze", x, axes=[-1, 0], opset=11),
        "sum": node("ReduceSum", x, axes=[0, -1], keepdims=0, opset=11),
        "top": node("TopK", x, outputs=2, k=2, opset=9),
        "dropout": node("Dropout", x, ratio=0.3, opset=7),
        "batch norm": node("BatchNormalization", x, *(weight(abs(data.normal(3))) for _ in range(4)), opset=9),
    }
    check(cases, "--strict")


def test_sizes_computed_in_the_graph_split_nothing():
    model = parsed(
        """g (float[n, c, w] x) => (float[] resized, float[] joined, int64[] steps) {
            shape = Shape(x)
            sizes = Cast<to = 1>(shape)
            halves = Div(sizes, by)
            rounded = Ceil(halves)
            wanted = Cast<to = 7>(rounded)
            resized = Resize<mode = "linear">(x, , , wanted)
            inner = Shape<start = 1>(x)
            count = ReduceProd(inner)
            flat = Concat<axis = 0>(unknown, count)
            joined = Reshape(x, flat)
            last = Gather(shape, two)
            steps = Range(last, zero, back)
        }""",
        by=np.array([1, 1, 2], "f4"),
        unknown=np.array([-1]),
        **{name: np.array(value) for name, value in [("two", 2), ("zero", 0), ("back", -3)]},
    )
    check({"sizes": Case(model, [{"x": x} for x in Data().normals((2, 3, 7), (1, 4, 10))])}, "--strict")


def test_sampling_and_transforms():
    data = Data()
    images, grid = data.normals((2, 3, 5, 6), (2, 3, 8, 4)), data.normal(2, 4, 3, 2)
    cases = {
        f"{mode} {outside}": node("GridSample", images, grid, mode=mode, padding_mode=outside, align_corners=corners)
        for mode, outside, corners in [("linear", "reflection", 0), ("cubic", "zeros", 1), ("nearest", "border", 0)]
    }
    long, short = data.normal(1, 2400, 2), data.normals((2, 12, 1), (2, 7, 1))
    cases["dynamic dft"] = node("DFT", short, axis=1, onesided=1, opset=17)
    exact = np.fft.fft(long.astype("f8").view("c16")[..., 0])[..., None].view("f8").astype("f4")
    cases["long dft"] = replace(node("DFT", long, axis=1, opset=17), expected=[{"y0": exact}], atol=2e-4)
    cases["stft"] = node("STFT", data.normals((1, 40, 1), (1, 57, 1)), weight(5), weight(abs(data.normal(12))))
    check(cases, "--strict")


def test_results_whose_size_depends_on_data():
    data = Data()
    boxes = np.array([[0.5, 1, 5, 4.5], [-1, 0, 3, 9], [2, 2, 2.5, 2.5]], "f4")
    cases = {
        "nonzero": node("NonZero", [data.coins(3, 4), np.zeros((2, 4), bool)]),
        "unique": node("Unique", [data.integers("i8", -3, 4, n) for n in (12, 5)], outputs=4, sorted=0),
        "adaptive bins": node("RoiAlign", data.normal(2, 2, 8, 6), boxes, np.array([1, 0, 1]), output_height=2),
    }
    check(cases)


def test_a_mean_of_integers_whose_sum_overflows():
    cases = {}
    for dtype in ["i4", "u4", "i8", "u8"]:
        x = Data().bits(dtype, 9, 7)
        totals = x.astype(object).sum(1, keepdims=True)
        expected = np.where(totals < 0, -(-totals // 7), totals // 7).astype(dtype)
        cases[dtype] = replace(node("ReduceMean", x, weight([1])), expected=[{"y0": expected}])
    check(cases, "--strict")


def test_a_norm_has_the_type_of_its_scale():
    x, scale = (Data().normal(3, 8) * 400).astype("f2"), Data(1).normal(8) * 1e5
    expected = x.astype("f4") / np.sqrt(np.mean(x.astype("f4") ** 2, 1, keepdims=True)) * scale
    ops = {"SimplifiedLayerNormalization": 21, "RMSNormalization": 23}
    cases = {op: node(op, x, weight(scale), opset=opset) for op, opset in ops.items()}
    check({op: replace(case, expected=[{"y0": expected}]) for op, case in cases.items()}, "--strict")


def test_random_ops_have_their_distributions():
    count, chances = 20_000, np.array([0.1, 0.6, 0.3], "f4")
    cases = [
        node("RandomUniform", shape=[count], low=2.0, high=4.0),
        node("RandomUniformLike", np.zeros(count, "i4"), dtype=1, seed=3.0),
        node("RandomNormal", shape=[count], mean=1.0, scale=2.0),
        node("Bernoulli", np.tile(chances, (count, 1))),
        node("Multinomial", np.log(chances)[None] + 5, sample_size=count),
    ]
    results = run_together([replace(case, runs=case.runs * 2) for case in cases], "--strict")
    assert all((first["y0"] != second["y0"]).any() for first, second in results)
    between, unit, normal, coins, classes = (runs[0]["y0"] for runs in results)
    np.testing.assert_allclose(np.quantile(between, [0, 0.25, 0.5, 1]), [2, 2.5, 3, 4], atol=0.03)
    np.testing.assert_allclose([normal.mean(), normal.std(), np.corrcoef(between, unit)[0, 1]], [1, 2, 0], atol=0.05)
    np.testing.assert_allclose([coins.mean(0), np.bincount(classes[0]) / count], [chances] * 2, atol=0.015)
    assert classes.dtype == "i4"


def test_an_exported_atan2_is_zero_at_the_origin():
    model = parsed(
        """g (float[9] im, float[9] re) => (float[9] y) <float zero = {0}, float pi = {3.1415927}> {
            slope = Div(im, re) angle = Atan(slope) above = Add(angle, pi) below = Sub(angle, pi)
            up = GreaterOrEqual(im, zero) turned = Where(up, above, below)
            left = Less(re, zero) y = Where(left, turned, angle)
        }"""
    )
    im, re = (part.ravel() for part in np.meshgrid(*[np.array([-2, 0, 3], "f4")] * 2))
    check({"phase": Case(model, [{"im": im, "re": re}], [{"y": np.arctan2(im, re)}])}, "--strict")
