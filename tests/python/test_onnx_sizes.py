"""Sizes that are empty, rounded from floats, read from inputs or named alike, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from harness import Refused
from onnx_kit import Case, Data, check, node, parsed, run, weight

I64 = np.iinfo("i8")


def ints(*runs):
    return [np.array(values, "i8") for values in runs]


def ramps(*lengths):
    return [np.arange(length, dtype="f4") for length in lengths]


def counted(steps, lengths):
    """`steps` turn the length `n` into the float `m`, and the result has that many elements."""
    numbers = {"tenths": 0.7, "third": 1 / 3, "odd": 0.7071068, "half": 0.5, "many": 49, "more": 1.3}
    model = parsed(
        f"""g (float[length] x) => (float[] y) {{
            size = Shape(x)
            n = Cast<to = 1>(size)
            {steps}
            count = Cast<to = 7>(m)
            y = ConstantOfShape(count)
        }}""",
        **{name: np.array(value, "f4") for name, value in numbers.items() if name in steps},
    )
    return Case(model, [{"x": x} for x in ramps(*lengths)])


def test_floats_round_to_the_sizes_that_they_do_on_a_cpu():
    lengths = [3, 10, 30, 45, 49, 90, 98, 170, 330, 650, 1290, 20490]
    once = [
        "m = Mul(n, tenths)",
        "m = Mul(odd, n)",
        "m = Div(n, more)",
        "t = Mul(n, more) m = Ceil(t)",
        "t = Mul(n, third) m = Ceil(t)",
        "t = Mul(n, tenths) m = Round(t)",
        "t = Mul(n, tenths) m = Add(t, half)",
        "t = Div(n, many) m = Ceil(t)",
    ]
    check({steps: counted(steps, lengths) for steps in once}, "--strict")
    twice = ["t = Div(n, many) m = Mul(t, many)", "t = Div(many, n) m = Mul(t, n)"]
    check({steps: counted(steps, range(30, 70)) for steps in twice})


def test_nearest_neighbours_at_ties():
    # At these, floats and exact fractions choose differently.
    sizes = [(20, 6), (26, 65), (2, 41), (14, 23), (26, 11), (30, 35), (22, 77), (4, 82), (46, 14), (6, 47)]
    x, wanted = ramps(*(n for n, _ in sizes)), ints(*([m] for _, m in sizes))
    cases = {}
    modes = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    for mode, place in itertools.product(modes, ["half_pixel", "asymmetric", "align_corners"]):
        how = {"nearest_mode": mode, "coordinate_transformation_mode": place}
        cases[f"{mode} {place}"] = node("Resize", x, None, None, wanted, **how)
        cases[f"{mode} {place} scaled"] = node("Resize", x, None, weight([1.3]), **how)
        cases[f"{mode} {place} fixed"] = node("Resize", x[0], None, None, weight([6]), **how)
    by_ratio = parsed(
        """g (float[n] x, float[m] like) => (float[] y) {
            from = Shape(x)
            to = Shape(like)
            given = Cast<to = 1>(from)
            wanted = Cast<to = 1>(to)
            scales = Div(wanted, given)
            y = Resize(x, scales)
        }""",
        opset=10,
    )
    pairs = [ramps(n, m) for n, m in [(4, 7), (32, 9), (16, 11), (8, 15)]]
    cases["opset 10"] = Case(by_ratio, [{"x": x, "like": like} for x, like in pairs])
    cases["same length"] = node("Resize", ramps(7, 20), None, weight([1.14]), nearest_mode="floor")
    check(cases, "--strict")


def test_scales_that_only_a_run_knows():
    def scales(*runs):
        return [np.array(values, "f4") for values in runs]

    data = Data()
    matting = parsed(
        """g (float[1, 2, h, w] x, float[1] ratio) => (float[] y) {
            scales = Concat<axis = 0>(ones, ratio, ratio)
            y = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(x, "", scales)
        }""",
        ones=np.ones(2, "f4"),
    )
    pictures, ratios = data.normals((1, 2, 16, 24), (1, 2, 18, 31), (1, 2, 5, 6)), scales([0.25], [0.4], [1.1])
    rows, both = data.normals((9, 14), (9, 10), (9, 5)), scales([0.4, 1.7], [1, 0.7], [2.5, 1.1])
    lines, lengthwise = ramps(20, 90, 7), scales([1.3], [0.7], [1.14])
    masked = data.normal(1, 2, 3, 4)
    masked[0, 1] = np.nan
    cases = {
        "matting": Case(matting, [{"x": x, "ratio": ratio} for x, ratio in zip(pictures, ratios, strict=True)]),
        "nearest": node("Resize", lines, None, lengthwise),
        "opset 10": node("Resize", lines, lengthwise, opset=10),
        "smooth": node("Resize", rows, None, both, mode="linear", antialias=1),
        "smooth and fixed": node("Resize", rows[2], None, weight(both[2]), mode="linear", antialias=1),
        "channels stay apart": node("Resize", masked, None, scales([1, 1, 2, 1.5]), mode="linear"),
    }
    check(cases)
    with pytest.raises(Refused, match="-1"):
        run(cases["nearest"].model, [{"x0": lines[0], "x2": np.zeros(1, "f4")}])


def test_empty_axes():
    data = Data()
    x = data.normals((3, 2), (0, 2), (1, 2))
    swapped = parsed(
        "g (float[n, 2] x) => (float[] y) { n = Shape<end = 1>(x) to = Concat<axis = 0>(rest, n) y = Reshape(x, to) }",
        rest=np.array([-1]),
    )
    bounds = [(-1, I64.max, 1), (0, 1, 1), (-1, I64.min, -1), (1, -1, 1)]
    cases = {str(at): node("Slice", x, *(weight([n]) for n in (at[0], at[1], 0, at[2]))) for at in bounds}
    cases["a zero copies"] = Case(swapped, [{"x": x} for x in x])
    other = data.normals((1, 2), (1, 2), (0, 2))
    cases["add"] = node("Add", x, other)
    cases["thrice"] = node("Sum", x, other, x, other)
    cases["where"] = node("Where", [x > 0 for x in other], x, other)
    cases["expand"] = node("Expand", x, ints([3, 1], [1, 2], [0, 2]))
    check(cases, "--strict")


def test_an_empty_axis_before_a_layer_is_refused_with_advice():
    model = parsed(
        "g (float[n, 2] x) => (float[] y) { last = Slice(x, start, end) y = MatMul(last, w) }",
        start=np.array([-1]),
        end=np.array([I64.max]),
        w=Data().normal(2, 2),
    )
    empty = Case(model, [{"x": np.zeros((0, 2), "f4")}])
    with pytest.raises(Refused, match=r"must not be empty.*--dim"):
        run(model, empty.runs)
    assert empty.differences(run(model, empty.runs, "--dim", "n=0")) == []


def test_sizes_from_inputs_keep_their_special_meanings():
    x = Data().normal(6, 4)
    partly = parsed(
        "g (float[6, 4] x, int64[1] rows) => (float[] y) { to = Concat<axis = 0>(rows, rest) y = Reshape(x, to) }",
        rest=np.array([2, 2]),
    )
    starts, ends = ints([I64.min], [1], [I64.max], [0]), ints([I64.max], [2**40], [I64.min], [I64.max])
    cases = {
        "whole": node("Reshape", x, ints([-1, 2, 3], [0, 2, -1], [3, 0, 2], [1, 1, 24])),
        "partly": Case(partly, [{"x": x, "rows": rows} for rows in ints([-1], [0], [6])]),
        "slice": node("Slice", x, starts, ends, weight([0]), ints([1], [2], [-1], [I64.max])),
        "narrow": node("Slice", x, np.array([-(2**31)], "i4"), np.array([2**31 - 1], "i4")),
    }
    check(cases, "--strict")
    with pytest.raises(Refused, match="must be 6 or -1"):
        run(partly, [{"x": x, "rows": np.array([5])}])


def test_squeeze_leaves_its_rank_open_until_a_reshape():
    data = Data()
    head = (
        "pooled = GlobalAveragePool(x) s = Squeeze(pooled) p = MatMul(s, w) t = Add(p, bias) u = Softmax<axis = -1>(t)"
    )
    weights = {"w": data.normal(4, 3), "bias": data.normal(3), "rows": np.array([-1, 3])}
    runs = [{"x": x} for x in data.normals((1, 4, 2, 2), (3, 4, 2, 2))]
    model = parsed(f"g (float[batch, 4, 2, 2] x) => (float[] y) {{ {head} y = Reshape(u, rows) }}", **weights)
    check({"reshaped": Case(model, runs)}, "--strict")
    bare = parsed(f"g (float[batch, 4, 2, 2] x) => (float[] u) {{ {head} }}", **weights)
    with pytest.raises(Refused, match=r"batch must be 1.*Squeeze"):
        run(bare, runs)


@pytest.mark.parametrize(
    ("graph", "shapes"),
    [
        ("(float[n, n] x, float[1] z) => (float[] y) { y = Add(x, z) }", [(2, 3), (1,)]),
        ("(float[b, n] x, float[b, n] z) => (float[] y) { y = Concat<axis = 1>(x, z) }", [(2, 3), (2, 5)]),
        (
            "(float[1, 1, n] x, float[1, 1, n] z) => (float[] y)"
            "{ half = MaxPool<kernel_shape = [2], strides = [2]>(x) y = Add(half, z) }",
            [(1, 1, 8), (1, 1, 4)],
        ),
    ],
)
def test_one_name_for_unequal_axes(graph, shapes):
    check({"named": Case(parsed(f"g {graph}"), [dict(zip("xz", Data().normals(*shapes), strict=True))])}, "--strict")


def test_one_name_for_axes_that_the_model_ties():
    model = parsed("g (float[n] x, float[n] z) => (float[] y) { y = Add(x, z) }")
    with pytest.raises(Refused, match="size `n` 3, but another input makes it 2"):
        run(model, [dict(zip("xz", ramps(2, 3), strict=True))])


def test_a_size_over_the_limit_is_refused_by_node():
    inputs = ", ".join(f"float[n{at}] x{at}" for at in range(300))
    names = ", ".join(f"x{at}" for at in range(300))
    with pytest.raises(Refused, match=r"Concat.*over 256 terms.*--dim"):
        run(parsed(f"g ({inputs}) => (float[] y) {{ y = Concat<axis = 0>({names}) }}"), [])
